package main

import (
	"bufio"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	floodTopic      = "flood"
	floodPartitions = 3
)

// numbered is the record that belongs at the offset number / floodPartitions of its partition.
func numbered(number int64) *kgo.Record {
	return &kgo.Record{Partition: int32(number % floodPartitions), Value: fmt.Appendf(nil, "%0200d", number)}
}

// flood answers each line of its input once further records were acknowledged, and the end of it with their count.
func flood() {
	producer := connect(
		kgo.DefaultProduceTopic(floodTopic), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.StopProducerOnDataLossDetected(), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0),
		kgo.ProducerBatchMaxBytes(32<<10), kgo.RetryBackoffFn(func(int) time.Duration { return 5 * time.Millisecond }),
	)
	admin := kadm.NewClient(producer)
	create(admin, floodTopic, floodPartitions, map[string]*string{"segment.bytes": kadm.StringPtr("2000000")})

	var acknowledged atomic.Int64
	var stop atomic.Bool
	go answer(&acknowledged, &stop)
	var sent int64
	for ; !stop.Load(); sent++ {
		offset := sent / floodPartitions
		producer.Produce(ctx, numbered(sent), func(record *kgo.Record, err error) {
			equal(offset, must(record, err).Offset)
			acknowledged.Add(1)
		})
	}
	check(producer.Flush(ctx))

	var stored int64
	must(admin.ListEndOffsets(ctx, floodTopic)).Each(func(end kadm.ListedOffset) { stored += end.Offset })
	equal(sent, stored)
	consumer := connect(kgo.ConsumeTopics(floodTopic))
	for left := int(stored); left > 0; left -= min(left, 10_000) {
		for _, record := range take(consumer, min(left, 10_000)) {
			equal(numbered(record.Offset*floodPartitions+int64(record.Partition)).Value, record.Value)
		}
	}
	fmt.Println(stored)
}

func answer(acknowledged *atomic.Int64, stop *atomic.Bool) {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); fmt.Println("more") {
		for before := acknowledged.Load(); acknowledged.Load() < before+1000; {
			time.Sleep(time.Millisecond)
		}
	}
	stop.Store(true)
}
