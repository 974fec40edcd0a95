//! Spreads work over the machine's cores.

use futures::{StreamExt, TryStreamExt, stream};
use tokio::task::JoinSet;

use crate::{Error, Remedy, Result};

pub(crate) fn count() -> usize {
    std::thread::available_parallelism().map_or(1, std::num::NonZero::get)
}

/// Gives the results in order. `spare` more than there are cores run at once, to wait for requests.
pub(crate) async fn on_all_cores<T: Send + 'static>(
    work: Vec<impl Future<Output = Result<T>> + Send + 'static>,
    spare: usize,
) -> Result<Vec<T>> {
    let numbered =
        Vec::from_iter(work.into_iter().enumerate().map(|(number, work)| spawned(number, work)));
    let mut done: Vec<_> =
        stream::iter(numbered).buffer_unordered(count() + spare).try_collect().await?;
    done.sort_by_key(|(number, _)| *number);
    Ok(done.into_iter().map(|(_, result)| result).collect())
}

async fn spawned<T: Send + 'static>(
    number: usize,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<(usize, T)> {
    Ok((number, Spawned::new(work).join().await?))
}

/// Work on another core, which ends if this is dropped.
pub(crate) struct Spawned<T>(JoinSet<Result<T>>);

impl<T: Send + 'static> Spawned<T> {
    pub fn new(work: impl Future<Output = Result<T>> + Send + 'static) -> Self {
        Self(JoinSet::from_iter([work]))
    }

    pub async fn join(mut self) -> Result<T> {
        let joined = self.0.join_next().await.expect("it has one task");
        joined.map_err(|panic| Error::new(Remedy::Repair, panic.to_string()))?
    }
}
