//! User code on the send path.

#[derive(Debug, Clone, Default)]
pub(crate) struct Hooks {}
