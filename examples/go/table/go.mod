module orders

go 1.19

require (
	github.com/lib/pq v1.10.7
	github.com/nsqio/go-nsq v1.1.0
)
