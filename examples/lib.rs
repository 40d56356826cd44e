//! What the examples share. Run one with `cargo run --example NAME [BOOTSTRAP_SERVERS]`.

use eilbote::Config;
use eilbote_broker::TestCluster;

/// A configuration for the servers on the command line or, without any, for a cluster that lives as long as the
/// second value.
pub fn config() -> (Config, Option<TestCluster>) {
    let mut cluster = None;
    let servers = std::env::args().nth(1).unwrap_or_else(|| cluster.insert(TestCluster::start(1)).bootstrap());
    let mut config = Config::new();
    config.bootstrap_servers(servers);
    (config, cluster)
}

/// Makes each page's Rust snippets run as tests.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($name:ident $path:literal)*) => { $(#[doc = include_str!($path)] mod $name {})* };
    }

    pages! {
        readme "../README.md"
        guarantees "../docs/guarantees.md"
        library "../docs/library.md"
        errors "../docs/errors.md"
        monitoring "../docs/monitoring.md"
        transactions "../docs/transactions.md"
        configuration "../docs/configuration.md"
        security "../docs/security.md"
        spool "../docs/spool.md"
        broker "../docs/broker.md"
        testing "../docs/testing.md"
    }
}
