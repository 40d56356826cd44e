//! The user's code that a configuration carries.

use std::fmt;
use std::sync::Arc;

use crate::{Config, Interceptor, Partitioner};

#[derive(Clone, Default)]
pub(crate) struct Hooks {
    pub interceptors: Vec<Arc<dyn Interceptor>>,
    pub partitioner: Option<Arc<dyn Partitioner>>,
    /// Whether a timestamp of -1 passes as "none", which only the spool may ask for.
    pub takes_untimed: bool,
}

impl fmt::Debug for Hooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (interceptors, custom) = (self.interceptors.len(), self.partitioner.is_some());
        f.debug_struct("Hooks").field("interceptors", &interceptors).field("custom_partitioner", &custom).finish()
    }
}

impl Config {
    /// Adds an interceptor behind those added before.
    pub fn interceptor(&mut self, interceptor: impl Interceptor) -> &mut Self {
        self.hooks.interceptors.push(Arc::new(interceptor));
        self
    }

    /// Lets `partitioner` place the records that name no partition.
    pub fn partitioner(&mut self, partitioner: impl Partitioner) -> &mut Self {
        self.hooks.partitioner = Some(Arc::new(partitioner));
        self
    }
}
