//! The user's code that a configuration carries.

use std::fmt;
use std::sync::Arc;

use crate::{Ack, Config, Error, ErrorKind, Interceptor, Partitioner, Record, Result, Verdict};

#[derive(Clone, Default)]
pub(crate) struct Hooks {
    pub interceptors: Vec<Arc<dyn Interceptor>>,
    pub partitioner: Option<Arc<dyn Partitioner>>,
}

impl Hooks {
    /// Runs each interceptor's `on_send`, until one filters or rejects the record.
    #[inline(always)]
    pub fn on_send(&self, record: &mut Record<'_>) -> Result<Verdict> {
        for interceptor in &self.interceptors {
            let verdict = interceptor.on_send(record).map_err(|cause| {
                Error::new(ErrorKind::Rejected, "an interceptor rejected the record").caused_by(Some(cause))
            })?;
            if verdict == Verdict::Filter {
                self.on_outcome(&record.topic, &Ok(Ack::FILTERED));
                return Ok(verdict);
            }
        }
        Ok(Verdict::Send)
    }

    /// Tells each interceptor how a record ended.
    pub fn on_outcome(&self, topic: &str, outcome: &Result<Ack>) {
        self.interceptors.iter().for_each(|interceptor| interceptor.on_outcome(topic, outcome));
    }
}

impl fmt::Debug for Hooks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (interceptors, custom) = (self.interceptors.len(), self.partitioner.is_some());
        f.debug_struct("Hooks").field("interceptors", &interceptors).field("custom_partitioner", &custom).finish()
    }
}

impl Config {
    /// Adds an interceptor after those added before.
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
