//! Listing, describing and creating topics.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use eilbote::admin::{Admin, NewTopic};
//!
//! # async fn example(config: eilbote::Config) -> eilbote::Result<()> {
//! let admin = Admin::new(&config, Duration::from_secs(10))?;
//! if admin.find_topic("orders").await?.is_none() {
//!     admin.create_topic(&NewTopic::named("orders").partitions(6).set("cleanup.policy", "compact")).await?;
//! }
//! if let Some(orders) = admin.describe_topic("orders").await? {
//!     for (partition, offsets) in orders.offsets {
//!         println!("partition {partition} holds offsets {:?}", offsets?);
//!     }
//! }
//! # Ok(())
//! # }
//! ```

mod call;
mod create;
mod describe;
mod metadata;
mod offsets;
mod settings;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use call::{Call, Connections, Retries};
pub use create::NewTopic;
pub use describe::TopicDescription;
pub use offsets::Position;
pub use settings::Setting;

use crate::client::in_background;
pub use crate::client::metadata::{Leader, PartitionInfo, TopicInfo};
use crate::config::Config;
use crate::error::Result;

/// A handle for asking about a cluster's topics and creating them. It is cheap to clone.
///
/// A call follows the controller and the leaders, and tries again after any retriable error. When its timeout is
/// over, it fails with the last cause. Only the calls named `create_` create anything.
///
/// The async calls run on any executor. If a future is dropped, its call ends in the background.
#[derive(Clone)]
pub struct Admin {
    connections: Arc<Connections>,
    timeout: Duration,
    retries: Retries,
}

impl Admin {
    /// Checks `config`, and makes no connection yet. `timeout` applies to each call as a whole.
    pub fn new(config: &Config, timeout: Duration) -> Result<Self> {
        Ok(Self { connections: Arc::new(Connections::new(config)?), timeout, retries: Retries::UntilTimeout })
    }

    /// A clone with another timeout.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    /// A clone whose calls end at their first error, for a caller that can do without the answer or has its own loop.
    #[must_use]
    pub fn without_retries(&self) -> Self {
        Self { retries: Retries::Never, ..self.clone() }
    }

    /// Every topic that this client may see, by name. Kafka's internal topics are among them.
    pub async fn list_topics(&self) -> Result<Vec<TopicInfo>> {
        self.spawn((), |admin, ()| admin.list_topics_blocking()).await
    }

    /// Like [`list_topics`](Self::list_topics), on the calling thread.
    pub fn list_topics_blocking(&self) -> Result<Vec<TopicInfo>> {
        let call = self.call();
        call.retry(|| metadata::list(&call))
    }

    /// A topic's partitions and where they are, or `None` if there is no such topic.
    pub async fn find_topic(&self, topic: &str) -> Result<Option<TopicInfo>> {
        self.spawn(topic.to_owned(), |admin, topic| admin.find_topic_blocking(&topic)).await
    }

    /// Like [`find_topic`](Self::find_topic), on the calling thread.
    pub fn find_topic_blocking(&self, topic: &str) -> Result<Option<TopicInfo>> {
        let call = self.call();
        call.retry(|| metadata::find(&call, topic))
    }

    /// A topic with its offsets and settings, or `None` if there is no such topic. A part that cannot be read is an
    /// error within the description, and a partition without a leader is not waited for.
    pub async fn describe_topic(&self, topic: &str) -> Result<Option<TopicDescription>> {
        self.spawn(topic.to_owned(), |admin, topic| admin.describe_topic_blocking(&topic)).await
    }

    /// Like [`describe_topic`](Self::describe_topic), on the calling thread.
    pub fn describe_topic_blocking(&self, topic: &str) -> Result<Option<TopicDescription>> {
        describe::describe(&self.call(), topic)
    }

    /// A topic's settings by name. It takes the DescribeConfigs right.
    pub async fn topic_settings(&self, topic: &str) -> Result<BTreeMap<String, Setting>> {
        self.spawn(topic.to_owned(), |admin, topic| admin.topic_settings_blocking(&topic)).await
    }

    /// Like [`topic_settings`](Self::topic_settings), on the calling thread.
    pub fn topic_settings_blocking(&self, topic: &str) -> Result<BTreeMap<String, Setting>> {
        let call = self.call();
        call.retry(|| settings::of_topic(&call, topic))
    }

    /// The offset of `position` in each of `topic`'s partitions; remove those that you do not need from its list.
    /// A partition with no record as late as a [`Position::Time`] is left out of the result.
    pub async fn list_offsets(&self, topic: &TopicInfo, position: Position) -> Result<BTreeMap<i32, i64>> {
        self.spawn(topic.clone(), move |admin, topic| admin.list_offsets_blocking(&topic, position)).await
    }

    /// Like [`list_offsets`](Self::list_offsets), on the calling thread.
    pub fn list_offsets_blocking(&self, topic: &TopicInfo, position: Position) -> Result<BTreeMap<i32, i64>> {
        offsets::list(&self.call(), topic, position)
    }

    /// Creates a topic, and returns once the leader of each partition serves it.
    ///
    /// If the topic exists, nothing changes and the error's [`code`](crate::Error::code) is [`TOPIC_EXISTS`].
    pub async fn create_topic(&self, topic: &NewTopic) -> Result<TopicInfo> {
        self.spawn(topic.clone(), |admin, topic| admin.create_topic_blocking(&topic)).await
    }

    /// Like [`create_topic`](Self::create_topic), on the calling thread.
    pub fn create_topic_blocking(&self, topic: &NewTopic) -> Result<TopicInfo> {
        create::create(&self.call(), topic)
    }

    /// Asks for a topic as a producer does, so that brokers with `auto.create.topics.enable` create it if it is
    /// missing. Other brokers look just like slow ones, so with them the call fails only at its timeout.
    pub async fn create_topic_on_demand(&self, topic: &str) -> Result<TopicInfo> {
        self.spawn(topic.to_owned(), |admin, topic| admin.create_topic_on_demand_blocking(&topic)).await
    }

    /// Like [`create_topic_on_demand`](Self::create_topic_on_demand), on the calling thread.
    pub fn create_topic_on_demand_blocking(&self, topic: &str) -> Result<TopicInfo> {
        let call = self.call();
        call.retry(|| metadata::demand(&call, topic))
    }

    fn call(&self) -> Call<'_> {
        Call::new(&self.connections, self.timeout, self.retries)
    }

    async fn spawn<A: Send + 'static, T: Clone + Send + 'static>(
        &self,
        argument: A,
        call: impl FnOnce(Self, A) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let admin = self.clone();
        in_background("admin", move || call(admin, argument)).await
    }
}

/// The [`code`](crate::Error::code) of an attempt to create a topic that exists: Kafka's TOPIC_ALREADY_EXISTS.
pub const TOPIC_EXISTS: i16 = 36;

impl fmt::Debug for Admin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admin").field("timeout", &self.timeout).finish_non_exhaustive()
    }
}
