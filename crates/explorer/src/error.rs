/// Why the explorer cannot start, or cannot answer a question of its page.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message describes it")]
pub enum Error {
    #[error(transparent)]
    Serve(#[from] rowcast_serve::Error),
    #[error(transparent)]
    Database(#[from] rowcast_sql::Error),
    #[error(transparent)]
    Checkpoint(#[from] rowcast_cosmos::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("`{0}` is not a height")]
    Height(String),
    #[error("the file would be larger than {0} MiB")]
    CsvTooLarge(usize),
}
