//go:build wasip1

package sdk

import (
	"strconv"

	"github.com/esb/esb/internal/wasmabi"
)

func appendPlan(list []byte, p Plan) []byte {
	list = appendNumber(list, "workers", int64(p.Workers))
	list = appendNumber(list, "interval", int64(p.Interval))
	list = appendField(list, "cron", p.Cron)
	list = appendFlag(list, "drain", p.Drain)
	list = appendNumber(list, "pause", int64(p.Pause))
	list = appendNumber(list, "batch", int64(p.Batch))
	list = appendNumber(list, "batch_wait", int64(p.BatchWait))
	return appendDecision(list, p.First)
}

func appendDecision(list []byte, d Decision) []byte {
	list = appendField(list, "action", string(d.Action))
	list = appendField(list, "target", d.Target)
	list = appendField(list, "reason", d.Reason)
	list = appendNumber(list, "delay", int64(d.Delay))
	list = appendFlag(list, "deferred", d.Deferred)
	for _, status := range d.Accepted {
		list = appendField(list, "accept", strconv.Itoa(status))
	}
	list = appendField(list, "on_reply", d.ReplySequence)
	list = appendField(list, "on_fault", d.FaultSequence)
	return appendFlag(list, "exhausted", d.Exhausted)
}

func appendField(list []byte, name, value string) []byte {
	if value == "" {
		return list
	}
	return wasmabi.Append(list, name, value)
}

func appendNumber(list []byte, name string, n int64) []byte {
	if n == 0 {
		return list
	}
	return wasmabi.Append(list, name, strconv.FormatInt(n, 10))
}

func appendFlag(list []byte, name string, set bool) []byte {
	if !set {
		return list
	}
	return wasmabi.Append(list, name, "true")
}

// appendDescription writes JSON by hand: encoding/json would make every module larger and slower to load.
func appendDescription(b []byte, d Description) []byte {
	b = appendJSON(b, `{"name":`, d.Name)
	b = appendJSON(b, `,"kind":`, string(d.Kind))
	b = appendJSON(b, `,"version":`, d.Version)
	b = appendJSON(b, `,"summary":`, d.Summary)
	b = appendJSONArray(b, `,"classes":`, d.Classes, appendJSONString)
	b = appendJSONArray(b, `,"parameters":`, d.Params, func(b []byte, p Param) []byte {
		b = appendJSON(b, `{"name":`, p.Name)
		b = appendJSONArray(b, `,"aliases":`, p.Aliases, appendJSONString)
		b = appendJSON(b, `,"type":`, string(p.Type))
		b = appendJSON(b, `,"default":`, p.Default)
		b = appendJSON(b, `,"help":`, p.Help)
		b = strconv.AppendBool(append(b, `,"required":`...), p.Required)
		b = strconv.AppendBool(append(b, `,"secret":`...), p.Secret)
		b = strconv.AppendBool(append(b, `,"ignored":`...), p.Ignored)
		return append(b, '}')
	})
	return append(b, '}')
}

func appendJSON(b []byte, lead, value string) []byte {
	return appendJSONString(append(b, lead...), value)
}

func appendJSONArray[T any](b []byte, lead string, items []T, appendItem func([]byte, T) []byte) []byte {
	if len(items) == 0 {
		return b
	}
	b = append(append(b, lead...), '[')
	for _, item := range items {
		b = append(appendItem(b, item), ',')
	}
	return append(b[:len(b)-1], ']')
}

func appendJSONString(b []byte, s string) []byte {
	const hex = "0123456789abcdef"
	b = append(b, '"')
	for _, c := range []byte(s) {
		if c < ' ' || c == '"' || c == '\\' {
			b = append(b, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		} else {
			b = append(b, c)
		}
	}
	return append(b, '"')
}
