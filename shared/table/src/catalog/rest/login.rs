//! Bearer tokens for a REST catalog.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use tokio::sync::Mutex;

use crate::http::Http;
use crate::{Error, Result};

/// Gives a secret's present value, which may have been rotated since the last call.
pub type Reveal = Arc<dyn Fn() -> BoxFuture<'static, Result<String>> + Send + Sync>;

/// For a token that does not say how long it lasts.
const DEFAULT_LIFETIME: Duration = Duration::from_secs(600);

pub enum Login {
    Token(Reveal),
    OAuth2 { uri: String, client_id: String, client_secret: Reveal, scope: String },
}

pub(super) struct Session {
    login: Login,
    http: Http,
    /// With the time at which to renew it.
    token: Mutex<Option<(String, Instant)>>,
}

impl Session {
    pub fn new(login: Login) -> Self {
        Self { login, http: Http::without_redirects(), token: Mutex::default() }
    }

    pub async fn token(&self) -> Result<String> {
        let (uri, client_id, client_secret, scope) = match &self.login {
            Login::Token(reveal) => return reveal().await,
            Login::OAuth2 { uri, client_id, client_secret, scope } => {
                (uri, client_id, client_secret, scope)
            }
        };
        let mut cached = self.token.lock().await;
        if let Some((token, _)) = cached.as_ref().filter(|(_, renew_at)| Instant::now() < *renew_at)
        {
            return Ok(token.clone());
        }
        let (action, secret, asked_at) =
            ("REST catalog, OAuth2 login", client_secret().await?, Instant::now());
        let form = [
            ("grant_type", "client_credentials"),
            ("client_id", client_id),
            ("client_secret", &secret),
            ("scope", scope),
        ];
        let reply = self.http.send(action, |client| client.post(uri).form(&form)).await?;
        if !reply.succeeded() {
            return Err(reply.failure(action));
        }
        let body = reply.json();
        let token = body["access_token"]
            .as_str()
            .ok_or(Error::Refused(format!("{action}: the reply has no `access_token`")))?;
        let lifetime = body["expires_in"]
            .as_u64()
            .map_or(DEFAULT_LIFETIME, |seconds| Duration::from_secs(seconds.min(86_400)));
        Ok(cached.insert((token.into(), asked_at + lifetime * 4 / 5)).0.clone())
    }

    /// After the server has refused the token. Says whether another is to be had.
    pub async fn forget(&self) -> bool {
        self.token.lock().await.take();
        matches!(self.login, Login::OAuth2 { .. })
    }
}
