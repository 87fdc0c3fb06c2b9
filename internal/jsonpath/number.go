package jsonpath

import (
	"cmp"
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/esb/esb/internal/jsontree"
)

// numeral is a number as Java reads it, which allows more than JSON does.
var numeral = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)

// compareNumbers is exact, so that long identifiers stay distinct, and takes
// no longer for a huge exponent.
func compareNumbers(a, b string) int {
	signA, digitsA, powerA := decimal(a)
	signB, digitsB, powerB := decimal(b)
	if signA != signB {
		return cmp.Compare(signA, signB)
	}
	return signA * cmp.Or(cmp.Compare(powerA, powerB), strings.Compare(digitsA, digitsB))
}

// decimal splits a numeral into sign × 0.digits × 10^power.
func decimal(text string) (sign int, digits string, power int64) {
	sign = 1
	if strings.HasPrefix(text, "-") {
		sign = -1
	}
	text = strings.TrimLeft(text, "+-")
	if i := strings.IndexAny(text, "eE"); i >= 0 {
		power, _ = strconv.ParseInt(text[i+1:], 10, 62) // saturates when out of range
		text = text[:i]
	}
	whole, fraction, _ := strings.Cut(text, ".")
	digits = strings.TrimLeft(whole+fraction, "0")
	if digits == "" {
		return 0, "", 0
	}
	return sign, strings.TrimRight(digits, "0"), power + int64(len(digits)-len(fraction))
}

// double writes f as Java does: 6.0, 0.25, 1.0E7.
func double(f float64) (*jsontree.Value, error) {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return nil, errors.New("the result of a function is too large for a number")
	}
	format := byte('f')
	if abs := math.Abs(f); abs >= 1e7 || abs != 0 && abs < 1e-3 {
		format = 'E'
	}
	text, exponent, scientific := strings.Cut(strconv.FormatFloat(f, format, -1, 64), "E")
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	if scientific {
		power, _ := strconv.Atoi(exponent)
		text += "E" + strconv.Itoa(power)
	}
	return &jsontree.Value{Kind: jsontree.Number, Text: text}, nil
}
