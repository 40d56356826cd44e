"""administer.py BOOTSTRAP (create TOPIC PARTITIONS [KEY=VALUE]... | grow TOPIC PARTITIONS | delete TOPIC)

Administers a topic through the librdkafka that kcat brings along, since kcat itself cannot, and prints the error's name.
"""

import sys
from ctypes import CDLL, byref, c_char_p, c_size_t, c_void_p, cast, POINTER
from ctypes.util import find_library

LIBRDKAFKA = CDLL(find_library("rdkafka"))
NO_MESSAGE = (None, c_size_t(0))
PRODUCER = 0
PATIENCE_MS = 120_000


def call(name: str, *arguments: object) -> int:
    return int(LIBRDKAFKA[f"rd_kafka_{name}"](*arguments))


def pointer(name: str, *arguments: object) -> c_void_p:
    function = LIBRDKAFKA[f"rd_kafka_{name}"]
    function.restype = c_void_p
    address = function(*arguments)
    if address is None:
        sys.exit(f"{name} failed")
    return c_void_p(address)


def request(action: bytes, topic: bytes, rest: list[bytes]) -> tuple[str, c_void_p]:
    if action == b"delete":
        return "DeleteTopics", pointer("DeleteTopic_new", topic)
    if action == b"grow":
        return "CreatePartitions", pointer("NewPartitions_new", topic, c_size_t(int(rest[0])), *NO_MESSAGE)
    new_topic = pointer("NewTopic_new", topic, int(rest[0]), 1, *NO_MESSAGE)
    for setting in rest[1:]:
        call("NewTopic_set_config", new_topic, *setting.split(b"="))
    return "CreateTopics", new_topic


def main() -> None:
    bootstrap, action, topic, *rest = (argument.encode() for argument in sys.argv[1:])
    config = pointer("conf_new")
    call("conf_set", config, b"bootstrap.servers", bootstrap, *NO_MESSAGE)
    client = pointer("new", PRODUCER, config, *NO_MESSAGE)
    replies = pointer("queue_new", client)
    kind, subject = request(action, topic, rest)
    call(kind, client, byref(subject), c_size_t(1), None, replies)
    result = pointer(f"event_{kind}_result", pointer("queue_poll", replies, PATIENCE_MS))
    topics = cast(pointer(f"{kind}_result_topics", result, byref(c_size_t())), POINTER(c_void_p))
    name = cast(pointer("err2name", call("topic_result_error", c_void_p(topics[0]))), c_char_p)
    print((name.value or b"").decode())


if __name__ == "__main__":
    main()
