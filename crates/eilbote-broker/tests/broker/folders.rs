//! Which folders a broker starts in, and that it leaves all others as they are.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use eilbote_broker::ResponseError::*;
use eilbote_broker::{Broker, Options};

use crate::client::*;

const SEGMENT: &str = "00000000000000000000.log";

fn write(path: PathBuf, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, content)).unwrap();
}

/// A data folder as a running Kafka has it, with one record and an index that is padded with zeros.
fn kafka_in(dir: &Path) -> PathBuf {
    let kafka = dir.join("kafka");
    write(kafka.join("meta.properties"), "#\ncluster.id=abc\nnode.id=0\nversion=1\n");
    write(kafka.join("t-0").join(SEGMENT), batch(&["kafka's"]).finish());
    write(kafka.join("t-0/00000000000000000000.index"), [0; 4096]);
    write(kafka.join("t-0/partition.metadata"), "version: 0\n");
    kafka
}

fn copy_files(from: &Path, to: &Path) {
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        write(to.join(entry.file_name()), fs::read(entry.path()).unwrap());
    }
}

fn tree(path: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let below = fs::read_dir(path).into_iter().flatten().flat_map(|entry| tree(&entry.unwrap().path()));
    below.chain([(path.into(), fs::read(path).ok())]).collect()
}

/// Why no broker starts in `data`. Nothing in `root` may change over it.
#[track_caller]
fn refusal(root: &Path, data: &Path) -> String {
    let before = tree(root);
    let error = Broker::start(Options::new(data)).unwrap_err().to_string();
    assert_eq!(tree(root), before);
    error
}

fn start(data: &Path) -> (Broker, Client) {
    let broker = Broker::start(Options::new(data)).unwrap();
    let client = Client::connect(broker.address());
    (broker, client)
}

#[test]
fn kafkas_data_folder_is_left_alone_and_a_copy_of_its_partition_is_served() {
    let dir = tempfile::tempdir().unwrap();
    let (kafka, copy) = (kafka_in(dir.path()), dir.path().join("copy"));
    for data in [kafka.clone(), kafka.join("t-0"), kafka.join("new/data")] {
        assert!(refusal(dir.path(), &data).contains("name a new folder outside it, and copy there"));
    }
    copy_files(&kafka.join("t-0"), &copy.join("t-0"));
    assert_eq!(start(&copy).1.read_from(0), ["kafka's"]);
}

#[test]
fn kafkas_data_folder_is_refused_even_if_a_broker_has_run_in_it() {
    let dir = tempfile::tempdir().unwrap();
    let kafka = kafka_in(dir.path());
    write(kafka.join("eilbote-format"), "broker 1\n");
    assert!(refusal(dir.path(), &kafka).contains("Apache Kafka's data folder"));
}

#[test]
fn a_folder_of_other_files_is_left_alone_and_a_new_one_in_it_works() {
    let other_partition = format!("t-007/{SEGMENT}");
    for file in ["notes.txt", ".git/HEAD", "logs-2024/server.log", "t-0", &other_partition, SEGMENT] {
        let dir = tempfile::tempdir().unwrap();
        write(dir.path().join(file), "mine");
        write(dir.path().join("copied-0").join(SEGMENT), "");
        assert!(refusal(dir.path(), dir.path()).ends_with("name a new or empty folder"), "{file}");
        start(&dir.path().join("new"));
    }
}

#[test]
fn a_spools_folder_gets_no_lock_file() {
    let dir = tempfile::tempdir().unwrap();
    write(dir.path().join("eilbote-format"), "eilbote-spool 1\n");
    assert!(refusal(dir.path(), dir.path()).contains("eilbote-spool 1"));
}

#[test]
fn a_fresh_volume_or_a_start_that_was_cut_short_counts_as_empty() {
    let dir = tempfile::tempdir().unwrap();
    for file in ["lost+found/1", ".gitkeep", ".DS_Store", ".lock", "eilbote-format.tmp"] {
        write(dir.path().join(file), "");
    }
    start(dir.path());
}

#[test]
fn a_brokers_own_folder_opens_beside_other_files_and_without_its_format_file() {
    let dir = tempfile::tempdir().unwrap();
    let (broker, mut client) = start(dir.path());
    client.metadata(TOPIC);
    client.produce(batch(&["a"])).unwrap();
    drop(broker);
    fs::remove_file(dir.path().join("eilbote-format")).unwrap();
    assert_eq!(start(dir.path()).1.read_from(0), ["a"]);
    write(dir.path().join("notes.txt"), "mine");
    assert_eq!(start(dir.path()).1.read_from(0), ["a"]);
}

#[test]
fn a_folder_of_other_files_becomes_no_partition_until_it_is_moved_away() {
    let dir = tempfile::tempdir().unwrap();
    drop(start(dir.path()));
    write(dir.path().join("logs-0/server.log"), "mine");
    let (_broker, mut client) = start(dir.path());
    assert_eq!(client.create_topic("logs", 1, &[]), Err(InvalidTopicException));
    assert_eq!(client.delete_topic("logs"), Err(UnknownTopicOrPartition));
    fs::rename(dir.path().join("logs-0"), dir.path().join("mine")).unwrap();
    assert_eq!(client.create_topic("logs", 1, &[]), Ok(()));
}

#[cfg(unix)]
mod links {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_link_into_kafkas_data_is_refused_and_a_copy_in_its_place_is_served() {
        let links: [fn(&Path, &Path); 3] = [
            |from, to| symlink(from, to).unwrap(),
            |from, to| fs::create_dir(to).and_then(|()| symlink(from.join(SEGMENT), to.join(SEGMENT))).unwrap(),
            |from, to| {
                fs::create_dir(to).unwrap();
                [SEGMENT, "partition.metadata"].iter().for_each(|f| fs::hard_link(from.join(f), to.join(f)).unwrap());
            },
        ];
        let folders: [fn(&Path); 2] = [|data| fs::create_dir(data).unwrap(), |data| drop(start(data))];
        for (link, make_folder) in links.into_iter().flat_map(|link| folders.map(|folder| (link, folder))) {
            let dir = tempfile::tempdir().unwrap();
            let (kafkas, data) = (kafka_in(dir.path()).join("t-0"), dir.path().join("data"));
            make_folder(&data);
            link(&kafkas, &data.join("t-0"));
            assert!(refusal(dir.path(), &data).ends_with("replace it with a copy"));
            fs::remove_dir_all(data.join("t-0")).unwrap();
            copy_files(&kafkas, &data.join("t-0"));
            assert_eq!(start(&data).1.read_from(0), ["kafka's"]);
        }
    }

    #[test]
    fn a_partition_that_was_copied_from_kafka_may_be_backed_up_and_moved_like_any_other() {
        let dir = tempfile::tempdir().unwrap();
        let [data, disk, backup] = ["data", "disk", "backup"].map(|name| dir.path().join(name));
        copy_files(&kafka_in(dir.path()).join("t-0"), &data.join("t-0"));
        drop(start(&data));
        fs::hard_link(data.join("t-0").join(SEGMENT), backup).unwrap();
        assert_eq!(start(&data).1.read_from(0), ["kafka's"]);
        fs::rename(data.join("t-0"), &disk).and_then(|()| symlink(&disk, data.join("t-0"))).unwrap();
        assert_eq!(start(&data).1.read_from(0), ["kafka's"]);
    }

    #[test]
    fn a_link_that_appears_beside_a_running_broker_becomes_no_partition() {
        let dir = tempfile::tempdir().unwrap();
        let (kafka, data) = (kafka_in(dir.path()), dir.path().join("data"));
        let ((_broker, mut client), before) = (start(&data), tree(&kafka));
        symlink(kafka.join("t-0"), data.join("t-0")).unwrap();
        assert_eq!(verdict(client.metadata(TOPIC).topics[0].error_code), Err(InvalidTopicException));
        assert_eq!(tree(&kafka), before);
    }

    #[test]
    fn a_link_to_kafkas_folder_is_refused_like_the_folder() {
        let dir = tempfile::tempdir().unwrap();
        symlink(kafka_in(dir.path()).join("t-0"), dir.path().join("link")).unwrap();
        assert!(refusal(dir.path(), &dir.path().join("link/new")).contains("Apache Kafka's data folder"));
    }

    #[test]
    fn a_partition_may_move_to_another_disk_but_not_serve_two_brokers() {
        let dir = tempfile::tempdir().unwrap();
        let [data, second, disk, backup] = ["data", "second", "disk", "backup"].map(|name| dir.path().join(name));
        let (broker, mut client) = start(&data);
        client.metadata(TOPIC);
        client.produce(batch(&["a"])).unwrap();
        drop((broker, start(&second)));
        symlink(data.join("t-0"), second.join("t-0")).unwrap();
        assert!(refusal(dir.path(), &second).ends_with("replace it with a copy"));

        fs::hard_link(data.join("t-0").join(SEGMENT), backup).unwrap();
        fs::rename(data.join("t-0"), &disk).and_then(|()| symlink(&disk, data.join("t-0"))).unwrap();
        assert_eq!(start(&data).1.read_from(0), ["a"]);
    }
}
