// Command franz uses a broker through franz-go, and fails at the first surprise.
//
//	franz use BOOTSTRAP      does what people do with a broker
//	franz flood BOOTSTRAP    produces until its input ends, and then checks what was stored
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

var ctx context.Context

func main() {
	var cancel context.CancelFunc
	ctx, cancel = context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	map[string]func(){"use": use, "flood": flood}[os.Args[1]]()
}

func withDefaults(options ...kgo.Opt) []kgo.Opt {
	quick := []kgo.Opt{kgo.SeedBrokers(os.Args[2]), kgo.MetadataMinAge(10 * time.Millisecond), kgo.FetchMaxWait(20 * time.Millisecond)}
	return append(quick, options...)
}

func connect(options ...kgo.Opt) *kgo.Client {
	return must(kgo.NewClient(withDefaults(options...)...))
}

func create(admin *kadm.Client, topic string, partitions int32, settings map[string]*string) {
	must(admin.CreateTopic(ctx, partitions, 1, settings, topic))
	expect(int(partitions), func() int { return partitionCount(admin, topic) })
}

func partitionCount(admin *kadm.Client, topic string) int {
	return len(must(admin.ListTopics(ctx))[topic].Partitions)
}

// take returns the next records, once there are so many.
func take(client *kgo.Client, count int) []*kgo.Record {
	var records []*kgo.Record
	for len(records) < count {
		fetches := client.PollRecords(ctx, count-len(records))
		check(fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func expectFailure(expected error, actual error) {
	if !errors.Is(actual, expected) {
		panic(fmt.Sprintf("expected %v, found %v", expected, actual))
	}
}

func equal[T any](expected T, actual T) {
	if !reflect.DeepEqual(expected, actual) {
		panic(fmt.Sprintf("expected %v, found %v", expected, actual))
	}
}

// expect asks again and again, since Kafka's answers catch up with a change only after a while.
func expect[T any](expected T, actual func() T) {
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if reflect.DeepEqual(expected, actual()) {
			return
		}
	}
	equal(expected, actual())
}
