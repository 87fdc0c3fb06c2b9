package payload

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"strings"
)

// Unpacker returns a reader that undoes a Content-Encoding of gzip or deflate. The caller bounds what it reads.
func Unpacker(body []byte, contentEncoding string) (io.Reader, error) {
	switch strings.ToLower(strings.TrimSpace(contentEncoding)) {
	case "gzip", "x-gzip":
		return gzip.NewReader(bytes.NewReader(body))
	case "deflate":
		return zlib.NewReader(bytes.NewReader(body))
	}
	return nil, fmt.Errorf("the Content-Encoding %.40q is neither gzip nor deflate", contentEncoding)
}
