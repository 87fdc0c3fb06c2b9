package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/esb/esb/core/internal/search"
	"github.com/esb/esb/internal/adminapi"
	"github.com/esb/esb/internal/charset"
)

// readOrder reads the body of a move, a replay or a removal.
func readOrder(r *http.Request, verb Verb, name string) (Order, error) {
	body, err := readBody(r)
	if err != nil {
		return Order{}, err
	}
	s, err := readSelection(body)
	if err != nil {
		return Order{}, refuse(http.StatusBadRequest, "%v", err)
	}
	o := Order{Verb: verb, Store: name, To: s.To, SetID: s.Set, DryRun: s.DryRun}
	if len(s.IDs) > 0 {
		o.IDs = slices.Compact(slices.Sorted(slices.Values(s.IDs)))
	}
	bad := func(format string, args ...any) (Order, error) {
		return o, refuse(http.StatusBadRequest, format, args...)
	}
	switch {
	case len(o.IDs) > adminapi.MaxIDs:
		return bad("name at most %d messages at once", adminapi.MaxIDs)
	case o.DryRun && idBytes(o.IDs) > maxIDBytes:
		return bad("the IDs of a dry run may have at most %d bytes in all", maxIDBytes)
	case (verb == Move) != (s.To != ""):
		return bad(`"to" names the store of a move, and only of a move`)
	case s.To == name:
		return bad("the messages are in %q already", name)
	case s.DryRun && s.Set != "":
		return bad(`a set has had its dry run; give "dryRun" with "ids", "all" or "where"`)
	}
	if s.Where != nil {
		matcher, err := search.Compile(*s.Where)
		if err != nil {
			return bad("where: %v", err)
		}
		o.Match = matcher.Match
	}
	o.Correction, err = readCorrection(s.Correction, o)
	return o, err
}

// maxIDBytes bounds the names that one set keeps.
const maxIDBytes = 1 << 20

func idBytes(ids []string) int {
	total := 0
	for _, id := range ids {
		total += len(id)
	}
	return total
}

// readSelection refuses all that could be taken for a wider selection than its author meant. A script's unset
// variable gives a field that is null or empty, which decoding alone cannot tell from one that is absent.
func readSelection(body []byte) (adminapi.Selection, error) {
	var s adminapi.Selection
	body, err := io.ReadAll(charset.NewReader(bytes.NewReader(body)))
	if err != nil {
		return s, err
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&s); err != nil {
		return s, fmt.Errorf(`write {"ids": [...]}, {"all": true}, {"where": {...}} or {"set": "..."}: %w`, err)
	}
	if decoder.More() {
		return s, errors.New("the request holds more than one JSON value")
	}
	fields, err := fieldsOf(body)
	if err != nil {
		return s, err
	}
	ways := 0
	if s.All {
		ways++
	}
	for _, way := range []string{"ids", "where", "set"} {
		if fields[way] != nil {
			ways++
		}
	}
	switch {
	case ways != 1:
		return s, errors.New(`give just one of "ids", "all": true, "where" and "set"`)
	case string(fields["dryrun"]) == "null":
		return s, errors.New(`"dryRun" is null; write true or false`)
	case fields["ids"] != nil && (len(s.IDs) == 0 || slices.Contains(s.IDs, "")):
		return s, errors.New(`"ids" is empty, or has an empty ID`)
	case fields["set"] != nil && isBlank(s.Set):
		return s, errors.New(`"set" is empty; give the one that a dry run answered with`)
	case fields["where"] != nil:
		return s, checkWhere(fields["where"])
	}
	return s, nil
}

func checkWhere(where json.RawMessage) error {
	fields, err := fieldsOf(where)
	if err != nil {
		return fmt.Errorf("where: %w", err)
	}
	if len(fields) == 0 {
		return errors.New(`"where" is empty; give it a field, or write "all": true in its place to take every message`)
	}
	for name, value := range fields {
		// Null leaves the text empty, and a status is no text.
		var text string
		if json.Unmarshal(value, &text) != nil {
			continue
		}
		at, err := time.Parse(time.RFC3339, text)
		isZeroTime := (name == "since" || name == "until") && err == nil && at.IsZero()
		if isBlank(text) || isZeroTime {
			return fmt.Errorf("where: %q is empty; give it a value, or leave it out", name)
		}
	}
	return nil
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

// fieldsOf returns the fields of a valid JSON object, or none for null. Their names are in lower case,
// since decoding ignores the case.
func fieldsOf(object []byte) (map[string]json.RawMessage, error) {
	fields := map[string]json.RawMessage{}
	decoder := json.NewDecoder(bytes.NewReader(object))
	start, err := decoder.Token()
	if err != nil || start == nil {
		return fields, err
	}
	for decoder.More() {
		token, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		name := strings.ToLower(strings.ToUpper(fmt.Sprint(token)))
		if fields[name] != nil {
			return nil, fmt.Errorf("%q is given more than once", token)
		}
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return nil, err
		}
		fields[name] = value
	}
	return fields, nil
}
