// An order service whose orders expire unless they are paid. See ../README.md.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"regexp"
	"sync"
	"time"

	"github.com/nsqio/go-nsq"
)

var route = regexp.MustCompile(`^/orders/(\w+)(/pay)?$`)

type object = map[string]any

type service struct {
	producer    *nsq.Producer
	expireAfter time.Duration

	// These stand for your database. There, change both in one transaction.
	lock         sync.Mutex
	orders       map[string]string
	handledFires map[string]bool
}

func (s *service) setState(order, state string) {
	s.orders[order] = state
	fmt.Printf("order %s is %s\n", order, state)
}

// send returns once nsqd has the command.
func (s *service) send(command object) error {
	body, err := json.Marshal(command)
	if err != nil {
		return err
	}
	return s.producer.Publish("scheduler", body)
}

func (s *service) place(order string) error {
	// The timer comes first, so that no order is ever without one.
	err := s.send(object{
		"type": "start",
		"id":   "order-" + order + ":expire",
		// As text: json.Marshal writes a Duration as nanoseconds.
		"schedule": object{"after": s.expireAfter.String()},
		"action": object{
			"type":      "publish",
			"topic":     "orders.expired",
			"message":   object{"order": order},
			"meta_path": "timer",
		},
	})
	if err == nil {
		s.setState(order, "unpaid")
	}
	return err
}

func (s *service) pay(order string) error {
	s.setState(order, "paid")
	return s.send(object{"type": "cancel", "id": "order-" + order + ":expire"})
}

// HandleMessage takes the message that a timer publishes when it fires.
func (s *service) HandleMessage(message *nsq.Message) error {
	var fire struct {
		Order string
		Timer struct {
			FireID string `json:"fire_id"`
		}
	}
	if err := json.Unmarshal(message.Body, &fire); err != nil {
		return err
	}
	s.lock.Lock()
	defer s.lock.Unlock()
	if s.handledFires[fire.Timer.FireID] {
		fmt.Printf("dropped a repeat for order %s\n", fire.Order)
	} else if s.orders[fire.Order] == "unpaid" {
		// Checked, because it may have been paid while the message was on its way.
		s.setState(fire.Order, "expired")
	}
	s.handledFires[fire.Timer.FireID] = true
	return nil
}

func (s *service) ServeHTTP(response http.ResponseWriter, request *http.Request) {
	found := route.FindStringSubmatch(request.URL.Path)
	if found == nil || request.Method != http.MethodPost {
		http.NotFound(response, request)
		return
	}
	order, act, needed := found[1], s.place, ""
	if found[2] != "" {
		act, needed = s.pay, "unpaid"
	}
	s.lock.Lock()
	defer s.lock.Unlock()
	if s.orders[order] != needed {
		response.WriteHeader(http.StatusConflict)
	} else if err := act(order); err != nil {
		http.Error(response, err.Error(), http.StatusServiceUnavailable)
	}
}

func main() {
	nsqd := setting("NSQD_ADDRESS", "127.0.0.1:4150")
	config := nsq.NewConfig()
	config.MaxAttempts = 0 // By default go-nsq drops a message after five.

	s := &service{
		producer:     must(nsq.NewProducer(nsqd, config)),
		expireAfter:  must(time.ParseDuration(setting("EXPIRE_AFTER", "15m"))),
		orders:       map[string]string{},
		handledFires: map[string]bool{},
	}
	s.producer.SetLoggerLevel(nsq.LogLevelWarning)

	consumer := must(nsq.NewConsumer("orders.expired", "orders", config))
	consumer.SetLoggerLevel(nsq.LogLevelWarning)
	consumer.AddHandler(s)
	if err := consumer.ConnectToNSQD(nsqd); err != nil {
		log.Fatal(err)
	}

	listener := must(net.Listen("tcp", "127.0.0.1:"+setting("ORDERS_PORT", "8000")))
	fmt.Println("listening on", listener.Addr())
	log.Fatal(http.Serve(listener, s))
}

func setting(name, otherwise string) string {
	if value := os.Getenv(name); value != "" {
		return value
	}
	return otherwise
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
