// The order service with its orders in PostgreSQL. An order and its timer commit together.
// See ../../README.md.
package main

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"regexp"

	_ "github.com/lib/pq"
	"github.com/nsqio/go-nsq"
)

var route = regexp.MustCompile(`^/orders/(\w+)(/pay)?$`)

type object = map[string]any

type service struct{ db *sql.DB }

// change runs a statement on one order and, if that changed it, sends a command to the scheduler.
func (s service) change(statement, order string, command object) (changed bool, err error) {
	body, err := json.Marshal(command)
	if err != nil {
		return false, err
	}
	tx, err := s.db.Begin()
	if err != nil {
		return false, err
	}
	defer tx.Rollback()
	// The order comes first: its row lock puts the commands of two requests in order.
	if err := tx.QueryRow(statement+" RETURNING id", order).Scan(&order); err == sql.ErrNoRows {
		return false, nil
	} else if err != nil {
		return false, err
	}
	_, err = tx.Exec("INSERT INTO scheduler_commands (command) VALUES ($1)", string(body))
	if err != nil {
		return false, err
	}
	return true, tx.Commit()
}

func (s service) place(order string) (bool, error) {
	return s.change("INSERT INTO orders VALUES ($1, 'unpaid') ON CONFLICT DO NOTHING", order, object{
		"type":     "start",
		"id":       "order-" + order + ":expire",
		"schedule": object{"after": setting("EXPIRE_AFTER", "15m")},
		"action": object{
			"type":    "publish",
			"topic":   "orders.expired",
			"message": object{"order": order},
		},
	})
}

func (s service) pay(order string) (bool, error) {
	cancel := object{"type": "cancel", "id": "order-" + order + ":expire"}
	return s.change("UPDATE orders SET state = 'paid' WHERE id = $1 AND state = 'unpaid'", order, cancel)
}

// HandleMessage takes a timer's message. A repeat finds the order expired, and changes nothing.
func (s service) HandleMessage(message *nsq.Message) error {
	var fire struct{ Order string }
	if err := json.Unmarshal(message.Body, &fire); err != nil {
		return err
	}
	_, err := s.db.Exec("UPDATE orders SET state = 'expired' WHERE id = $1 AND state = 'unpaid'", fire.Order)
	return err
}

func (s service) ServeHTTP(response http.ResponseWriter, request *http.Request) {
	found := route.FindStringSubmatch(request.URL.Path)
	if found == nil || request.Method != http.MethodPost {
		http.NotFound(response, request)
		return
	}
	act := s.place
	if found[2] != "" {
		act = s.pay
	}
	if changed, err := act(found[1]); err != nil {
		http.Error(response, err.Error(), http.StatusServiceUnavailable)
	} else if !changed {
		response.WriteHeader(http.StatusConflict)
	}
}

func main() {
	s := service{must(sql.Open("postgres", os.Getenv("SHOP_URL")))}
	must(s.db.Exec("CREATE TABLE IF NOT EXISTS orders (id text PRIMARY KEY, state text NOT NULL)"))

	config := nsq.NewConfig()
	config.MaxAttempts = 0 // By default go-nsq drops a message after five.
	consumer := must(nsq.NewConsumer("orders.expired", "orders", config))
	consumer.SetLoggerLevel(nsq.LogLevelWarning)
	consumer.AddHandler(s)
	if err := consumer.ConnectToNSQD(setting("NSQD_ADDRESS", "127.0.0.1:4150")); err != nil {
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
