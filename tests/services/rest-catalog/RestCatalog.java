import java.net.InetSocketAddress;
import java.util.Map;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.ee10.servlet.ServletHolder;
import org.eclipse.jetty.server.Server;

/** Apache Iceberg's REST servlet on loopback. Arguments: PORT SQLITE_FILE WAREHOUSE S3_ENDPOINT. */
public final class RestCatalog {
  public static void main(String[] args) throws Exception {
    JdbcCatalog catalog = new JdbcCatalog();
    catalog.initialize(
        "rest",
        Map.of(
            "uri", "jdbc:sqlite:" + args[1],
            "jdbc.schema-version", "V1",
            // SQLite fails a second writer instead of queueing it.
            "clients", "1",
            "warehouse", args[2],
            "io-impl", "org.apache.iceberg.aws.s3.S3FileIO",
            "s3.endpoint", args[3],
            "s3.path-style-access", "true"));

    ServletContextHandler context = new ServletContextHandler();
    context.addServlet(
        new ServletHolder(new RESTCatalogServlet(new RESTCatalogAdapter(catalog))), "/*");

    Server server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0])));
    server.setHandler(context);
    server.start();
    server.join();
  }
}
