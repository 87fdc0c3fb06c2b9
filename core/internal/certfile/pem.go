package certfile

import (
	"bytes"
	"encoding/pem"
	"io"
	"regexp"
	"strings"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/internal/charset"
)

// maxName is longer than a path, and shorter than most keys.
const maxName = 1024

// indentation is what a paste from YAML or an e-mail leaves, and encoding/pem does not accept.
var indentation = regexp.MustCompile(`(?m)^[ \t]+`)

// readBlocks returns the PEM blocks of the file that a value names, or nil after reporting why it has none.
func readBlocks(name config.Value) []*pem.Block {
	// The finding for a missing file would quote the name, which here may be a private key.
	path, found := name.Injected()
	switch {
	case !found:
		return nil
	case path.Empty():
		name.Invalid("%s is empty; give it the name of a PEM file", name.Name)
		return nil
	case strings.Contains(path.Raw, "-----BEGIN") || len(path.Raw) > maxName:
		name.Invalid("%s takes the name of a PEM file, and not its content", name.Name)
		return nil
	}
	content, found := name.NamedFile()
	if !found {
		return nil
	}
	text, _ := io.ReadAll(charset.NewReader(bytes.NewReader(content))) // Text that is cut short has no whole block.
	text = indentation.ReplaceAll(text, nil)
	var blocks []*pem.Block
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	// encoding/pem passes over a damaged block.
	if len(blocks) < bytes.Count(text, []byte("-----BEGIN")) {
		name.Invalid("%s is damaged PEM: a part is cut short, or has lost its line breaks", name.Trimmed())
		return nil
	}
	if blocks == nil {
		name.Invalid("%s %s", name.Trimmed(), describe(content))
	}
	return blocks
}

var (
	jksMagic   = []byte{0xfe, 0xed, 0xfe, 0xed}
	jceksMagic = []byte{0xce, 0xce, 0xce, 0xce}
	// pkcs12Version is the INTEGER 3 that opens a PKCS#12 file's outer SEQUENCE.
	pkcs12Version = []byte{0x02, 0x01, 0x03}
)

// describe says what a file that is not PEM is instead, and how to convert it.
func describe(content []byte) string {
	inner, isASN1 := insideSequence(content)
	switch {
	case len(bytes.TrimSpace(content)) == 0:
		return "is empty; give a PEM file"
	case bytes.HasPrefix(content, jksMagic), bytes.HasPrefix(content, jceksMagic):
		return "is a Java key store (JKS), and esb reads PEM; convert it with: " +
			"keytool -importkeystore -srckeystore FILE -destkeystore store.p12 -deststoretype pkcs12, and then: openssl pkcs12 -in store.p12 -nodes -out store.pem"
	case isASN1 && bytes.HasPrefix(inner, pkcs12Version):
		return "is a PKCS#12 file, and esb reads PEM; convert it with: openssl pkcs12 -in FILE -nodes -out store.pem"
	case isASN1:
		return "is in DER, and esb reads PEM; convert a certificate with: openssl x509 -inform der -in FILE -out cert.pem, " +
			"or a key with: openssl pkey -inform der -in FILE -out key.pem"
	}
	return "is not PEM, which has a line that starts with -----BEGIN"
}

// insideSequence returns what follows the tag and length of an ASN.1 SEQUENCE. encoding/asn1 would
// refuse the open lengths that some PKCS#12 files have.
func insideSequence(content []byte) ([]byte, bool) {
	const sequenceTag, longForm = 0x30, 0x80
	if len(content) < 2 || content[0] != sequenceTag {
		return nil, false
	}
	length := int(content[1])
	if length < longForm {
		return content[2:], length == len(content)-2
	}
	return content[min(2+length-longForm, len(content)):], true
}
