import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.Set;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;

/** Admits OAUTHBEARER clients whose MSK IAM token is signed with the broker's own AWS settings. */
public final class MskIamCallbackHandler implements AuthenticateCallbackHandler {
  private record Token(
      String value, Set<String> scope, long lifetimeMs, String principalName, Long startTimeMs)
      implements OAuthBearerToken {}

  private final String accessKey = System.getenv("AWS_ACCESS_KEY_ID");
  private final MskIamVerifier verifier =
      new MskIamVerifier(
          accessKey, System.getenv("AWS_SECRET_ACCESS_KEY"), System.getenv("AWS_REGION"));

  @Override
  public void handle(Callback[] callbacks) throws UnsupportedCallbackException {
    for (Callback callback : callbacks) {
      if (!(callback instanceof OAuthBearerValidatorCallback validation)) {
        throw new UnsupportedCallbackException(callback);
      }
      try {
        Instant expiry = verifier.verify(validation.tokenValue());
        validation.token(
            new Token(validation.tokenValue(), Set.of(), expiry.toEpochMilli(), accessKey, null));
      } catch (IllegalArgumentException refusal) {
        // The client sees this, so a failing test says why. Kafka puts it into JSON unescaped.
        validation.error("Access denied: " + refusal.getMessage().replace('"', '\''), null, null);
      }
    }
  }

  @Override
  public void configure(Map<String, ?> config, String mechanism, List<AppConfigurationEntry> jaas) {}

  @Override
  public void close() {}
}
