// franz-go with pooled records and one shared callback. Arguments and output as in job/src/lib.rs.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

var ctx = context.Background()

func options(config map[string]string) []kgo.Opt {
	options := []kgo.Opt{
		kgo.MaxBufferedBytes(32 << 20),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
		kgo.ProducerLinger(5 * time.Millisecond),
	}
	for key, value := range config {
		// The truststore's location is enough to switch TLS on.
		if key != "security.protocol" && key != "ssl.truststore.type" {
			options = append(options, option(key, value))
		}
	}
	return options
}

func option(key, value string) kgo.Opt {
	switch key {
	case "bootstrap.servers":
		return kgo.SeedBrokers(value)
	case "linger.ms":
		return kgo.ProducerLinger(must(time.ParseDuration(value + "ms")))
	case "max.buffered.records":
		return kgo.MaxBufferedRecords(must(strconv.Atoi(value)))
	case "transactional.id":
		return kgo.TransactionalID(value)
	case "ssl.truststore.location":
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(must(os.ReadFile(value)))
		return kgo.DialTLSConfig(&tls.Config{RootCAs: roots})
	case "compression.type":
		return kgo.ProducerBatchCompression(map[string]kgo.CompressionCodec{
			"gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
			"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
		}[value])
	}
	panic("no mapping for " + key)
}

type driver struct {
	*job
	client *kgo.Client
	pool   sync.Pool
}

func (d *driver) record(number int) *kgo.Record {
	record := d.pool.Get().(*kgo.Record)
	*record = kgo.Record{Topic: d.topics[0], Value: d.values[number%len(d.values)], Headers: d.headers}
	if len(d.topics) > 1 {
		record.Topic = d.topics[number%len(d.topics)]
	}
	if len(d.keys) > 0 {
		record.Key = d.keys[number%len(d.keys)]
	}
	return record
}

func (d *driver) recycle(record *kgo.Record, err error) {
	check(err)
	d.pool.Put(record)
}

func (d *driver) send(first, end, step int) {
	recycle := d.recycle
	for number := first; number < end; number += step {
		d.client.Produce(ctx, d.record(number), recycle)
	}
}

func (d *driver) flush() {
	check(d.client.Flush(ctx))
}

func (d *driver) plain(records int) {
	var senders sync.WaitGroup
	for first := range d.threads {
		senders.Go(func() { d.send(first, records, d.threads) })
	}
	senders.Wait()
	d.flush()
}

func (d *driver) roundTrips(records int) {
	for number := range records {
		d.recycle(d.client.ProduceSync(ctx, d.record(number)).First())
	}
}

func (d *driver) transactions(records int) {
	for first := 0; first < records; first += d.group {
		check(d.client.BeginTransaction())
		d.send(first, min(first+d.group, records), 1)
		d.flush()
		check(d.client.EndTransaction(ctx, kgo.TryCommit))
	}
}

// paced sends a group of records each millisecond, and returns how long each took to be acknowledged and to be sent.
func (d *driver) paced(records int) (latencies, calls []time.Duration) {
	latencies, calls = make([]time.Duration, records), make([]time.Duration, records)
	due := time.Now()
	for number := range records {
		if number%d.group == 0 {
			time.Sleep(time.Until(due))
			due = due.Add(time.Millisecond)
		}
		sent := time.Now()
		d.client.Produce(ctx, d.record(number), func(record *kgo.Record, err error) {
			latencies[number] = time.Since(sent)
			d.recycle(record, err)
		})
		calls[number] = time.Since(sent)
	}
	d.flush()
	return latencies, calls
}

func main() {
	d := driver{job: jobFromArgs(), pool: sync.Pool{New: func() any { return new(kgo.Record) }}}
	start := time.Now()
	d.client = must(kgo.NewClient(options(d.config)...))
	var result figures
	switch d.way {
	case "plain", "async":
		result = d.measure(d.plain)
	case "round-trip":
		result = d.measure(d.roundTrips)
	case "transactions":
		result = d.measure(d.transactions)
	case "paced":
		result = d.measureLatency(d.paced)
	case "first":
		d.roundTrips(1)
		result = figures{"first_ms": millis(time.Since(start))}
	default:
		panic("this driver has no way " + d.way)
	}
	check(json.NewEncoder(os.Stdout).Encode(result))
}
