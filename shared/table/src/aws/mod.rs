//! What the AWS clients share: endpoints, errors and request signing.

mod api;
mod signer;

use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::SdkError;
use aws_types::SdkConfig;
use aws_types::service_config::ServiceConfigKey;

pub use self::api::*;
pub use self::signer::Signer;
pub(crate) use self::signer::lasts;
use crate::Error;

pub fn endpoint(config: &SdkConfig, service: &Service, region: &str) -> String {
    let suffix = if region.starts_with("cn-") { ".cn" } else { "" };
    endpoint_override(config, service.id)
        .unwrap_or_else(|| format!("https://{}.{region}.amazonaws.com{suffix}", service.name))
}

/// The endpoint that `AWS_ENDPOINT_URL_<SERVICE>`, `AWS_ENDPOINT_URL` or a profile names.
pub fn endpoint_override(config: &SdkConfig, service: &str) -> Option<String> {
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

pub fn failure<E: std::error::Error + 'static>(
    action: &str,
    error: &SdkError<E, HttpResponse>,
) -> Error {
    let status = error.raw_response().map(|response| response.status().as_u16());
    let cause = match error.as_service_error() {
        Some(refusal) => refusal.to_string(),
        None => Error::describe(error),
    };
    Error::from_status(status, action, &cause)
}
