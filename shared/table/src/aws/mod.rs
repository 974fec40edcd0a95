//! What the AWS clients share: endpoints and request signing.

mod api;
mod signer;

use aws_types::SdkConfig;
use aws_types::service_config::ServiceConfigKey;

pub use self::api::*;
pub use self::signer::Signer;
pub(crate) use self::signer::lasts;

pub fn endpoint(config: &SdkConfig, service: &Service, region: &str) -> String {
    let asks = |setting: Option<bool>| service.is_storage && setting == Some(true);
    let is_dual_stack = asks(config.use_dual_stack());
    // GovCloud's usual endpoint is its FIPS one.
    let is_fips = asks(config.use_fips()) && (is_dual_stack || !region.starts_with("us-gov-"));
    let domains = match region.split('-').next() {
        Some("cn") => ["amazonaws.com.cn", "api.amazonwebservices.com.cn"],
        Some("eusc") => ["amazonaws.eu", "api.amazonwebservices.eu"],
        _ => ["amazonaws.com", "api.aws"],
    };
    let (fips, domain) = (if is_fips { "-fips" } else { "" }, domains[usize::from(is_dual_stack)]);
    endpoint_override(config, service.id)
        .unwrap_or_else(|| format!("https://{}{fips}.{region}.{domain}", service.name))
}

/// The endpoint that `AWS_ENDPOINT_URL_<SERVICE>`, `AWS_ENDPOINT_URL` or a profile names.
pub(crate) fn endpoint_override(config: &SdkConfig, service: &str) -> Option<String> {
    let key = ServiceConfigKey::builder()
        .service_id(service)
        .env("AWS_ENDPOINT_URL")
        .profile("endpoint_url");
    let for_service = config
        .service_config()
        .zip(key.build().ok())
        .and_then(|(source, key)| source.load_config(key));
    for_service.or(config.endpoint_url().map(str::to_owned))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dynamodbs_endpoints_are_those_of_its_sdk() {
        for (region, fips, dual_stack, host) in [
            ("eu-west-1", false, false, "dynamodb.eu-west-1.amazonaws.com"),
            ("us-east-1", true, false, "dynamodb-fips.us-east-1.amazonaws.com"),
            ("us-east-1", false, true, "dynamodb.us-east-1.api.aws"),
            ("us-gov-east-1", true, false, "dynamodb.us-gov-east-1.amazonaws.com"),
            ("us-gov-east-1", true, true, "dynamodb-fips.us-gov-east-1.api.aws"),
            ("cn-north-1", false, false, "dynamodb.cn-north-1.amazonaws.com.cn"),
            ("eusc-de-east-1", false, false, "dynamodb.eusc-de-east-1.amazonaws.eu"),
        ] {
            let config = SdkConfig::builder().use_fips(fips).use_dual_stack(dual_stack).build();
            assert_eq!(endpoint(&config, &DYNAMODB, region), format!("https://{host}"));
        }
    }
}
