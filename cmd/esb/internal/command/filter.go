package command

import (
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/esb/esb/internal/adminapi"
)

// filterFlags are those that [filter] reads.
func filterFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "text", Usage: "only messages with `TEXT` in the body or the ID, in any letter case"},
		&cli.StringFlag{Name: "status", Usage: "only messages whose last failure had the HTTP `STATUS`, or 0 for no answer"},
		&cli.StringFlag{Name: "error", Usage: "only messages with `TEXT` in their last failure's error"},
		&cli.StringFlag{Name: "cause", Usage: "only messages of a `CAUSE` that esb store failures lists"},
		&cli.StringFlag{Name: "key", Usage: "only messages with the business `KEY`"},
		&cli.StringFlag{Name: "since", Usage: "only messages stored at or after a `TIME`, such as 2026-01-31T09:00:00Z, or 2h for two hours ago"},
		&cli.StringFlag{Name: "until", Usage: "only messages stored at or before a `TIME`"},
	}
}

// filter returns nil if none of [filterFlags] is given. The server checks what the values mean.
func filter(c *cli.Context) (*adminapi.Filter, error) {
	given := false
	for _, flag := range filterFlags() {
		name := flag.Names()[0]
		if !c.IsSet(name) {
			continue
		}
		// An unset shell variable must not turn into "all".
		if strings.TrimSpace(c.String(name)) == "" {
			return nil, usagef("--%s needs a value", name)
		}
		given = true
	}
	if !given {
		return nil, nil
	}
	f := &adminapi.Filter{Text: c.String("text"), Error: c.String("error"), Cause: c.String("cause"), Key: c.String("key")}
	if c.IsSet("status") {
		status, err := strconv.Atoi(c.String("status"))
		if err != nil {
			return nil, usagef("--status is %q; write a number such as 503, or 0 for a failure that no backend answered", c.String("status"))
		}
		f.Status = &status
	}
	var err error
	f.Since, err = timeFlag(c, "since")
	if err != nil {
		return nil, err
	}
	f.Until, err = timeFlag(c, "until")
	if err != nil {
		return nil, err
	}
	return f, nil
}

func timeFlag(c *cli.Context, name string) (time.Time, error) {
	if !c.IsSet(name) {
		return time.Time{}, nil
	}
	text := c.String(name)
	ago, err := time.ParseDuration(text)
	if err == nil && ago > 0 {
		return time.Now().Add(-ago).UTC(), nil
	}
	// The zero time would be sent as no bound.
	at, err := time.Parse(time.RFC3339, text)
	if err != nil || at.IsZero() {
		return time.Time{}, usagef("--%s is %q; write a time such as 2026-01-31T09:00:00Z, or how long ago, such as 90m", name, text)
	}
	return at, nil
}

// filterQuery returns a filter's fields, which are also its flags. The filter may be nil.
func filterQuery(f *adminapi.Filter) url.Values {
	query := url.Values{}
	if f == nil {
		return query
	}
	for name, text := range map[string]string{"text": f.Text, "error": f.Error, "cause": f.Cause, "key": f.Key} {
		if text != "" {
			query.Set(name, text)
		}
	}
	if f.Status != nil {
		query.Set("status", strconv.Itoa(*f.Status))
	}
	for name, at := range map[string]time.Time{"since": f.Since, "until": f.Until} {
		if !at.IsZero() {
			query.Set(name, at.Format(time.RFC3339Nano))
		}
	}
	return query
}
