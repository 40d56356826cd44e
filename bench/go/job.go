package main

import (
	"bytes"
	"fmt"
	"log"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// job is what to send, and how.
type job struct {
	way                              string
	topics                           []string
	headers                          []kgo.RecordHeader
	records, threads, warmups, group int
	keys, values                     [][]byte
	config                           map[string]string
}

type figures map[string]float64

func jobFromArgs() *job {
	options, config := map[string]string{}, map[string]string{}
	for _, arg := range os.Args[1:] {
		key, value, _ := strings.Cut(arg, "=")
		if name, isOption := strings.CutPrefix(key, "--"); isOption {
			options[name] = value
		} else {
			config[key] = value
		}
	}
	number := func(name string) int { return must(strconv.Atoi(options[name])) }
	keys := make([][]byte, number("keys"))
	for i := range keys {
		keys[i] = fmt.Appendf(nil, "user-%07d", i)
	}
	topics := []string{options["topic"]}
	for i := 1; i < number("topics"); i++ {
		topics = append(topics, fmt.Sprintf("%s-%d", options["topic"], i))
	}
	headers := []kgo.RecordHeader{
		{Key: "source", Value: []byte("web")}, {Key: "type", Value: []byte("order")}, {Key: "v", Value: []byte("2")},
	}
	return &job{
		way: options["way"], topics: topics, headers: headers[:number("headers")], config: config, keys: keys,
		records: number("records"), threads: number("threads"), warmups: number("warmups"), group: number("group"),
		values: bytes.Split(bytes.TrimSpace(must(os.ReadFile(options["payload"]))), []byte("\n")),
	}
}

func (j *job) measure(sendAndFlush func(records int)) figures {
	for range j.warmups {
		sendAndFlush(j.records / 2)
	}
	start, cpuBefore := time.Now(), cpuNanos()
	sendAndFlush(j.records)
	wall, cpu, records := time.Since(start).Seconds(), float64(cpuNanos()-cpuBefore), float64(j.records)
	peak := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(must(os.ReadFile("/proc/self/status")))[1]
	return figures{
		"records_per_s":     records / wall,
		"cpu_ns_per_record": cpu / records,
		"rss_mib":           float64(must(strconv.Atoi(string(peak))) / 1024),
	}
}

func (j *job) measureLatency(paced func(records int) (latencies, calls []time.Duration)) figures {
	var latencies, calls []time.Duration
	result := j.measure(func(records int) { latencies, calls = paced(records) })
	slices.Sort(latencies)
	result["p50_ms"] = millis(latencies[len(latencies)/2])
	result["p99_ms"] = millis(latencies[len(latencies)*99/100])
	slices.Sort(calls)
	result["send_p99_us"] = millis(calls[len(calls)*99/100]) * 1e3
	return result
}

func millis(duration time.Duration) float64 {
	return duration.Seconds() * 1e3
}

func cpuNanos() int64 {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return usage.Utime.Nano() + usage.Stime.Nano()
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
