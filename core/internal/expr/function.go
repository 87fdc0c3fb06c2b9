package expr

import (
	"crypto/hmac"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/internal/charset"
	"github.com/esb/esb/internal/near"
	"github.com/esb/esb/internal/xpath"
)

// textFunction takes strings. Those that were left out are empty.
type textFunction struct {
	least, most int
	call        func(args [3]string) (xpath.Value, error)
}

var textFunctions = map[string]textFunction{
	"base64Encode": {1, 2, func(a [3]string) (xpath.Value, error) {
		data, err := charset.Encode(a[0], a[1])
		return base64.StdEncoding.EncodeToString(data), err
	}},
	"base64Decode": {1, 2, func(a [3]string) (xpath.Value, error) {
		data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.Join(strings.Fields(a[0]), ""), "="))
		if err == nil {
			data, err = charset.Decode(data, a[1])
		}
		return string(data), err
	}},
	"url-encode": {1, 2, func(a [3]string) (xpath.Value, error) {
		data, err := charset.Encode(a[0], a[1])
		return strings.ReplaceAll(url.QueryEscape(string(data)), "+", "%20"), err
	}},
	hmacName: {2, 3, hmacGenerate},
	// Synapse has these three from its XPath library.
	"lower-case": {1, 1, func(a [3]string) (xpath.Value, error) { return strings.ToLower(a[0]), nil }},
	"upper-case": {1, 1, func(a [3]string) (xpath.Value, error) { return strings.ToUpper(a[0]), nil }},
	"ends-with":  {2, 2, func(a [3]string) (xpath.Value, error) { return strings.HasSuffix(a[0], a[1]), nil }},
}

const hmacName = "hmac-generate"

const useXPath1 = "it is XPath 2.0, and esb has 1.0"

var refusedFunctions = map[string]string{
	"encrypt": "it needs a Java key store", "decrypt": "it needs a Java key store",
	"document": "an expression reads no file", "evaluate": "write the expression itself",
	"tokenize": useXPath1, "replace": useXPath1, "matches": useXPath1, "exists": useXPath1, "empty": useXPath1,
	"string-join": useXPath1, "distinct-values": useXPath1, "current-dateTime": useXPath1, "current-date": useXPath1,
	"format-dateTime": useXPath1, "format-number": useXPath1, "encode-for-uri": useXPath1, "compare": useXPath1,
	"min": useXPath1, "max": useXPath1, "avg": useXPath1, "abs": useXPath1,
}

func function(source config.Value, name string, args int) (xpath.Function, error) {
	f, known := textFunctions[name]
	switch {
	case name == "get-property" && (args == 1 || args == 2):
		return getProperty(source), nil
	case name == "get-property":
		return nil, fmt.Errorf("get-property() takes a name, or a scope and a name")
	case refusedFunctions[name] != "":
		return nil, &unsupportedError{fmt.Sprintf("%s() is not supported: %s", name, refusedFunctions[name])}
	case parseFunctions[name] != nil && args == 1:
		return parseFunction(name), nil
	case parseFunctions[name] != nil:
		return nil, fmt.Errorf("%s() takes one argument", name)
	case !known:
		return nil, fmt.Errorf("no function %s()%s", name, near.Hint(name, append(slices.Collect(maps.Keys(textFunctions)), "get-property", vaultLookupName, "parse-xml", "parse-json")))
	case args < f.least || args > f.most:
		return nil, fmt.Errorf("%s() takes from %d to %d arguments", name, f.least, f.most)
	}
	return func(e xpath.Env, values []xpath.Value) (xpath.Value, error) {
		var texts [3]string
		for i, v := range values {
			texts[i] = xpath.String(v)
		}
		// The costliest is url-encode, which copies its text and may then triple it.
		if err := e.(*env).Memory().Take(4 * int64(len(texts[0]))); err != nil {
			return nil, err
		}
		v, err := f.call(texts)
		if err != nil {
			return nil, fmt.Errorf("%s(): %w", name, err)
		}
		return v, nil
	}, nil
}

var hmacHashes = map[string]func() hash.Hash{
	"": sha1.New, "hmacsha1": sha1.New, "hmacmd5": md5.New,
	"hmacsha256": sha256.New, "hmacsha384": sha512.New384, "hmacsha512": sha512.New,
}

func hmacGenerate(a [3]string) (xpath.Value, error) {
	algorithm := hmacHashes[strings.ToLower(a[2])]
	if algorithm == nil {
		return nil, fmt.Errorf("no algorithm %.40q; write HmacSHA1, HmacSHA256, HmacSHA384, HmacSHA512 or HmacMD5", a[2])
	}
	if strings.TrimSpace(a[1]) == "" {
		return nil, errors.New("the key is unset or empty")
	}
	mac := hmac.New(algorithm, []byte(a[1]))
	mac.Write([]byte(a[0]))
	return hex.EncodeToString(mac.Sum(nil)), nil
}
