import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.StatementSet;
import org.apache.flink.table.api.TableDescriptor;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.catalog.CatalogDescriptor;

/**
 * Copies a topic into a table with Flink SQL, on a cluster inside this process.
 *
 * <p>Usage: FlinkJob JOB.json SILVER.sql
 */
public final class FlinkJob {
    public static void main(String[] args) {
        try {
            run(new ObjectMapper().readTree(Path.of(args[0]).toFile()), Path.of(args[1]));
        } catch (Throwable error) {
            error.printStackTrace();
        }
        // The job ends only by failing, and the cluster's threads would keep the process alive.
        System.exit(1);
    }

    private static void run(JsonNode job, Path silverRules) throws Exception {
        TableEnvironment flink = TableEnvironment.create(settings(job));
        flink.createCatalog("lake", CatalogDescriptor.of("lake", catalog()));
        String table = inLake(job.get("table").asText());
        flink.createTemporaryTable("source", source(job, columnsOf(flink, table)));

        // The inserts of one set share one reading of the topic.
        StatementSet inserts = flink.createStatementSet();
        String hint = job.path("upsert").asBoolean() ? "/*+ OPTIONS('upsert-enabled'='true') */" : "";
        inserts.addInsertSql("INSERT INTO %s %s SELECT * FROM source".formatted(table, hint));
        if (job.hasNonNull("silver")) {
            String silver = inLake(job.get("silver").asText());
            flink.createTemporaryView("cleaned", flink.sqlQuery(Files.readString(silverRules)));
            String columns = String.join("`, `", flink.from(silver).getResolvedSchema().getColumnNames());
            inserts.addInsertSql("INSERT INTO %s SELECT `%s` FROM cleaned".formatted(silver, columns));
        }
        inserts.execute().await();
    }

    private static Configuration settings(JsonNode job) {
        Map<String, String> settings = new HashMap<>();
        settings.put("parallelism.default", "2");
        settings.put("pipeline.object-reuse", "true");
        settings.put("table.exec.iceberg.use-v2-sink", "true");
        settings.put("table.local-time-zone", "UTC");
        long commitMs = Math.round(job.get("commit_seconds").asDouble() * 1000);
        settings.put("execution.checkpointing.interval", commitMs + " ms");
        settings.put("execution.checkpointing.mode", "EXACTLY_ONCE");
        settings.put("execution.checkpointing.dir", Path.of("checkpoints").toUri().toString());
        // A job that fails should end the run, not be measured while it retries.
        settings.put("restart-strategy.type", "none");
        for (String key : new String[] {
            "jobmanager.bind-host", "jobmanager.rpc.address", "rest.address", "rest.bind-address",
            "taskmanager.bind-host", "taskmanager.host",
        }) {
            settings.put(key, "127.0.0.1");
        }
        settings.put("rest.bind-port", "0");
        return Configuration.fromMap(settings);
    }

    private static Configuration catalog() {
        return Configuration.fromMap(Map.of(
                "type", "iceberg",
                "catalog-type", "rest",
                "uri", System.getenv("FRAZIL_TEST_REST"),
                "io-impl", "org.apache.iceberg.aws.s3.S3FileIO",
                "s3.endpoint", System.getenv("AWS_ENDPOINT_URL_S3"),
                "s3.path-style-access", "true"));
    }

    private static TableDescriptor source(JsonNode job, Schema columns) {
        // Upserts use this connector too: upsert-kafka would keep every row in state, for nothing.
        TableDescriptor.Builder source = TableDescriptor.forConnector("kafka")
                .schema(columns)
                .option("topic", job.get("topic").asText())
                .option("scan.startup.mode", "earliest-offset")
                .option("properties.bootstrap.servers", System.getenv("FRAZIL_TEST_KAFKA"))
                .option("properties.max.poll.records", "5000");
        if (job.get("format").asText().equals("avro")) {
            source.format("framed-avro").option("framed-avro.schema", job.get("avro_schema").toString());
        } else {
            source.format("json").option("json.timestamp-format.standard", "ISO-8601");
        }
        return source.build();
    }

    /** Leaves out the primary key, which the Kafka connector refuses. */
    private static Schema columnsOf(TableEnvironment flink, String table) {
        return Schema.newBuilder()
                .fromRowDataType(flink.from(table).getResolvedSchema().toPhysicalRowDataType())
                .build();
    }

    private static String inLake(String table) {
        return "lake.`" + table.replace(".", "`.`") + "`";
    }
}
