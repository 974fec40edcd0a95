//! Spreads work over the machine's cores.

use futures::{StreamExt, TryStreamExt, stream};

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

/// On another core, but ended with its caller.
async fn spawned<T: Send + 'static>(
    number: usize,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<(usize, T)> {
    let mut task = tokio::task::JoinSet::new();
    task.spawn(work);
    let joined = task.join_next().await.expect("just spawned");
    Ok((number, joined.map_err(|panic| Error::new(Remedy::Repair, panic.to_string()))??))
}
