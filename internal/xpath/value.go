package xpath

import (
	"math"
	"strconv"
	"strings"
)

const whitespace = " \t\r\n"

// String converts as XPath's string() does.
func String(v Value) string {
	switch v := plain(v).(type) {
	case string:
		return v
	case bool:
		return strconv.FormatBool(v)
	case float64:
		switch {
		case v == 0:
			return "0"
		case math.IsInf(v, 1):
			return "Infinity"
		case math.IsInf(v, -1):
			return "-Infinity"
		}
		return strconv.FormatFloat(v, 'f', -1, 64)
	case NodeSet:
		if len(v) > 0 {
			return v[0].StringValue()
		}
	}
	return ""
}

// Number converts as XPath's number() does.
func Number(v Value) float64 {
	switch v := v.(type) {
	case float64:
		return v
	case bool:
		if v {
			return 1
		}
		return 0
	}
	return parseNumber(String(v))
}

// Boolean converts as XPath's boolean() does.
func Boolean(v Value) bool {
	switch v := plain(v).(type) {
	case bool:
		return v
	case string:
		return v != ""
	case float64:
		return v != 0 && !math.IsNaN(v)
	case NodeSet:
		return len(v) > 0
	}
	return false
}

func parseNumber(s string) float64 {
	s = strings.Trim(s, whitespace)
	if digits := strings.TrimPrefix(s, "-"); digits == "" || numberLength(digits) != len(digits) {
		return math.NaN()
	}
	n, _ := strconv.ParseFloat(s, 64) // an overflow gives the infinity that is wanted
	return n
}

// numberLength measures the XPath number at the start of s: no sign, no exponent.
func numberLength(s string) int {
	i, point := 0, false
	for ; i < len(s) && ('0' <= s[i] && s[i] <= '9' || s[i] == '.' && !point); i++ {
		point = point || s[i] == '.'
	}
	if point && i == 1 {
		return 0
	}
	return i
}

// compare applies a comparison, which holds of a node-set if it holds of any member.
func compare(op operator, a, b Value) bool {
	a, b = plain(a), plain(b)
	if a == nil {
		a = NodeSet(nil)
	}
	if b == nil {
		b = NodeSet(nil)
	}
	left, leftIsSet := a.(NodeSet)
	right, rightIsSet := b.(NodeSet)
	switch {
	case leftIsSet && rightIsSet:
		return compareSets(op, left, right)
	case leftIsSet:
		return compareSet(op, left, b)
	case rightIsSet:
		return compareSet(op.mirrored(), right, a)
	case op == opEqual || op == opNotEqual:
		return equal(a, b) == (op == opEqual)
	}
	return compareNumbers(op, Number(a), Number(b))
}

func equal(a, b Value) bool {
	switch ta, tb := typeOfValue(a), typeOfValue(b); {
	case ta == typeBoolean || tb == typeBoolean:
		return Boolean(a) == Boolean(b)
	case ta == typeNumber || tb == typeNumber:
		return Number(a) == Number(b)
	}
	return String(a) == String(b)
}

func compareNumbers(op operator, a, b float64) bool {
	switch op {
	case opEqual:
		return a == b
	case opNotEqual:
		return a != b
	case opLess:
		return a < b
	case opLessOrEqual:
		return a <= b
	case opGreater:
		return a > b
	}
	return a >= b
}

func compareSet(op operator, nodes NodeSet, v Value) bool {
	if _, ok := v.(bool); ok {
		return compare(op, len(nodes) > 0, v)
	}
	if s, ok := v.(string); ok && (op == opEqual || op == opNotEqual) {
		for _, n := range nodes {
			if (n.StringValue() == s) == (op == opEqual) {
				return true
			}
		}
		return false
	}
	number := Number(v)
	for _, n := range nodes {
		if compareNumbers(op, parseNumber(n.StringValue()), number) {
			return true
		}
	}
	return false
}

// compareSets reads each set once rather than trying every pair.
func compareSets(op operator, a, b NodeSet) bool {
	if len(a) < len(b) {
		a, b, op = b, a, op.mirrored()
	}
	switch {
	case len(b) == 0:
		return false
	case len(b) == 1:
		return compareSet(op, a, b[0].StringValue())
	case op == opNotEqual:
		one := b[0].StringValue()
		return compareSet(op, a, one) || compareSet(op, b, one)
	case op == opEqual:
		values := make(map[string]bool, len(b))
		for _, n := range b {
			values[n.StringValue()] = true
		}
		for _, n := range a {
			if values[n.StringValue()] {
				return true
			}
		}
		return false
	}
	easiest := math.NaN()
	for _, n := range b {
		if v := parseNumber(n.StringValue()); math.IsNaN(easiest) || compareNumbers(op, easiest, v) {
			easiest = v
		}
	}
	return compareSet(op, a, easiest)
}
