package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

func use() {
	admin := kadm.NewClient(connect())
	administer(admin, "franz-admin")
	produceAndConsume(admin, "franz-codecs")
	getRefused(admin, "franz-strict")
	shareInGroup(admin, "franz-shared")
	transform(admin, "franz-in", "franz-out")
}

func values(records []*kgo.Record) []string {
	var values []string
	for _, record := range records {
		values = append(values, string(record.Value))
	}
	return values
}

func administer(admin *kadm.Client, topic string) {
	create(admin, topic, 2, map[string]*string{"retention.ms": kadm.StringPtr("1000000")})
	_, err := admin.CreateTopic(ctx, 1, 1, nil, topic)
	expectFailure(kerr.TopicAlreadyExists, err)
	configs := must(admin.DescribeTopicConfigs(ctx, topic))[0].Configs
	equal("1000000", *configs[slices.IndexFunc(configs, func(c kadm.Config) bool { return c.Key == "retention.ms" })].Value)
	check(must(admin.UpdatePartitions(ctx, 5, topic)).Error())
	expect(5, func() int { return partitionCount(admin, topic) })
	must(admin.DeleteTopic(ctx, topic))
	expect(0, func() int { return partitionCount(admin, topic) })
}

func produceAndConsume(admin *kadm.Client, topic string) {
	create(admin, topic, 1, nil)
	var sent []string
	for _, codec := range []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	} {
		var records []*kgo.Record
		for range 2000 {
			sent = append(sent, fmt.Sprint("record ", len(sent)))
			records = append(records, kgo.StringRecord(sent[len(sent)-1]))
		}
		producer := connect(kgo.DefaultProduceTopic(topic), kgo.ProducerBatchCompression(codec))
		check(producer.ProduceSync(ctx, records...).FirstErr())
		producer.Close()
	}
	consumer := connect(kgo.ConsumeTopics(topic))
	defer consumer.Close()
	equal(sent, values(take(consumer, len(sent))))
}

func getRefused(admin *kadm.Client, topic string) {
	create(admin, topic, 1, map[string]*string{"cleanup.policy": kadm.StringPtr("compact"), "max.message.bytes": kadm.StringPtr("1000")})
	producer := connect(kgo.DefaultProduceTopic(topic), kgo.ProducerBatchCompression(kgo.NoCompression()))
	defer producer.Close()
	expectFailure(kerr.InvalidRecord, producer.ProduceSync(ctx, kgo.StringRecord("no key")).FirstErr())
	expectFailure(kerr.MessageTooLarge, producer.ProduceSync(ctx, kgo.KeyStringRecord("k", strings.Repeat("x", 1000))).FirstErr())
}

// member is the options for joining the group that has the topic's name.
func member(topic string) []kgo.Opt {
	return []kgo.Opt{kgo.ConsumeTopics(topic), kgo.ConsumerGroup(topic), kgo.HeartbeatInterval(100 * time.Millisecond)}
}

func shareInGroup(admin *kadm.Client, topic string) {
	create(admin, topic, 4, nil)
	producer := connect(kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	defer producer.Close()
	sendToEach := func(value string) {
		for partition := range int32(4) {
			check(producer.ProduceSync(ctx, &kgo.Record{Partition: partition, Value: []byte(value)}).FirstErr())
		}
	}
	expectShares := func(expected ...int) {
		expect(expected, func() (shares []int) {
			for _, member := range must(admin.DescribeGroups(ctx, topic))[topic].Members {
				if assigned, ok := member.Assigned.AsConsumer(); ok && len(assigned.Topics) > 0 {
					shares = append(shares, len(assigned.Topics[0].Partitions))
				}
			}
			return shares
		})
	}

	first := connect(member(topic)...)
	expectShares(4)
	second := connect(member(topic)...)
	expectShares(2, 2)
	sendToEach("old")
	for _, consumer := range []*kgo.Client{first, second} {
		check(consumer.CommitRecords(ctx, take(consumer, 2)...))
	}
	second.Close()
	expectShares(4)
	sendToEach("new")
	equal([]string{"new", "new", "new", "new"}, values(take(first, 4)))
	first.Close()
}

// transform copies one topic to another exactly once, through a transaction that is aborted and one that is not.
func transform(admin *kadm.Client, in string, out string) {
	create(admin, in, 1, nil)
	create(admin, out, 1, nil)
	reader := connect(kgo.ConsumeTopics(out), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	defer reader.Close()
	check(reader.ProduceSync(ctx, &kgo.Record{Topic: in, Value: []byte("input")}).FirstErr())

	session := must(kgo.NewGroupTransactSession(withDefaults(append(member(in), kgo.TransactionalID(in))...)...))
	defer session.Close()
	for _, commit := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit} {
		input := take(session.Client(), 1)[0]
		check(session.Begin())
		check(session.ProduceSync(ctx, &kgo.Record{Topic: out, Value: fmt.Append(input.Value, " ", commit)}).FirstErr())
		equal(bool(commit), must(session.End(ctx, commit)))
	}
	equal([]string{"input true"}, values(take(reader, 1)))
	expect(int64(1), func() int64 { return must(admin.FetchOffsets(ctx, in))[in][0].At })
}
