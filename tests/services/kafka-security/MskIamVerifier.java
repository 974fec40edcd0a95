import static java.nio.charset.StandardCharsets.UTF_8;

import java.net.URI;
import java.net.URLDecoder;
import java.net.URLEncoder;
import java.security.GeneralSecurityException;
import java.security.MessageDigest;
import java.time.DateTimeException;
import java.time.Instant;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.util.Base64;
import java.util.HexFormat;
import java.util.SortedMap;
import java.util.StringJoiner;
import java.util.TreeMap;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;

/** Checks an MSK IAM token: a SigV4 presigned URL, in unpadded base64url. */
record MskIamVerifier(String accessKey, String secretKey, String region) {
  private static final String ALGORITHM = "AWS4-HMAC-SHA256";
  private static final long CLOCK_SKEW_SECONDS = 5 * 60;
  private static final long LONGEST_LIFE_SECONDS = 7 * 24 * 60 * 60;
  private static final DateTimeFormatter TIME =
      DateTimeFormatter.ofPattern("uuuuMMdd'T'HHmmss'Z'").withZone(ZoneOffset.UTC);

  /** Returns when the token expires, or throws IllegalArgumentException with what is wrong. */
  Instant verify(String token) {
    SortedMap<String, String> query = decode(token);
    String signature = get(query, "X-Amz-Signature");
    query.remove("X-Amz-Signature");
    // Signers add this after signing.
    get(query, "User-Agent");
    query.remove("User-Agent");

    Instant expiry = checkExpiry(query);
    String day = get(query, "X-Amz-Date").substring(0, 8);
    String scope = day + "/" + region + "/kafka-cluster/aws4_request";
    expect(query, "Action", "kafka-cluster:Connect");
    expect(query, "X-Amz-Algorithm", ALGORITHM);
    expect(query, "X-Amz-Credential", accessKey + "/" + scope);
    expect(query, "X-Amz-SignedHeaders", "host");
    require(signature.equals(sign(query, scope)), "the signature does not match");
    return expiry;
  }

  private String host() {
    return "kafka." + region + ".amazonaws.com";
  }

  private SortedMap<String, String> decode(String token) {
    require(token.matches("[A-Za-z0-9_-]+"), "the token is not unpadded base64url");
    String url = new String(Base64.getUrlDecoder().decode(token), UTF_8);
    String start = "https://" + host() + "/?";
    require(url.startsWith(start), "the URL does not start with " + start);

    SortedMap<String, String> query = new TreeMap<>();
    for (String parameter : URI.create(url).getRawQuery().split("&")) {
      String[] pair = parameter.split("=", 2);
      require(pair.length == 2, "a parameter has no value");
      String name = URLDecoder.decode(pair[0], UTF_8);
      require(query.put(name, URLDecoder.decode(pair[1], UTF_8)) == null, name + " is repeated");
    }
    return query;
  }

  private static Instant checkExpiry(SortedMap<String, String> query) {
    Instant signed;
    try {
      signed = TIME.parse(get(query, "X-Amz-Date"), Instant::from);
    } catch (DateTimeException e) {
      throw new IllegalArgumentException("X-Amz-Date is malformed", e);
    }
    long life = Long.parseLong(get(query, "X-Amz-Expires"));
    require(life > 0 && life <= LONGEST_LIFE_SECONDS, "X-Amz-Expires is out of range");

    Instant now = Instant.now();
    Instant expiry = signed.plusSeconds(life);
    require(signed.isBefore(now.plusSeconds(CLOCK_SKEW_SECONDS)), "the token is from the future");
    require(now.isBefore(expiry), "the token has expired");
    return expiry;
  }

  private String sign(SortedMap<String, String> query, String scope) {
    StringJoiner parameters = new StringJoiner("&");
    query.forEach((name, value) -> parameters.add(encode(name) + "=" + encode(value)));
    try {
      String request =
          String.join(
              "\n", "GET", "/", parameters.toString(), "host:" + host(), "", "host", sha256(""));
      String text = String.join("\n", ALGORITHM, query.get("X-Amz-Date"), scope, sha256(request));
      byte[] key = ("AWS4" + secretKey).getBytes(UTF_8);
      for (String part : scope.split("/")) {
        key = hmac(key, part);
      }
      return HexFormat.of().formatHex(hmac(key, text));
    } catch (GeneralSecurityException e) {
      throw new IllegalStateException(e);
    }
  }

  /** SigV4 follows RFC 3986, which differs from form encoding in these three characters. */
  private static String encode(String text) {
    return URLEncoder.encode(text, UTF_8).replace("+", "%20").replace("*", "%2A").replace("%7E", "~");
  }

  private static String sha256(String text) throws GeneralSecurityException {
    byte[] digest = MessageDigest.getInstance("SHA-256").digest(text.getBytes(UTF_8));
    return HexFormat.of().formatHex(digest);
  }

  private static byte[] hmac(byte[] key, String text) throws GeneralSecurityException {
    Mac mac = Mac.getInstance("HmacSHA256");
    mac.init(new SecretKeySpec(key, "HmacSHA256"));
    return mac.doFinal(text.getBytes(UTF_8));
  }

  private static String get(SortedMap<String, String> query, String name) {
    require(query.containsKey(name), name + " is missing");
    return query.get(name);
  }

  private static void expect(SortedMap<String, String> query, String name, String value) {
    require(get(query, name).equals(value), name + " is not " + value);
  }

  private static void require(boolean condition, String complaint) {
    if (!condition) {
      throw new IllegalArgumentException(complaint);
    }
  }
}
