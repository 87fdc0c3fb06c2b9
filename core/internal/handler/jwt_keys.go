package handler

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/internal/charset"
	"github.com/esb/esb/sdk"
)

const (
	maxKeys = 100
	// maxCandidates bounds the signature checks that one token can cause.
	maxCandidates = 4
	minRSABits    = 2048
	// maxRSABits bounds the cost of one check.
	maxRSABits = 8192
)

var (
	rsaAlgorithms     = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512"}
	curveAlgorithms   = map[jwkset.CRV]string{jwkset.CrvP256: "ES256", jwkset.CrvP384: "ES384", jwkset.CrvP521: "ES512", jwkset.CrvEd25519: "EdDSA"}
	allowedAlgorithms = slices.Concat(rsaAlgorithms, []string{"ES256", "ES384", "ES512", "EdDSA"})

	errAlgorithm     = errors.New("the token's algorithm is not allowed")
	errUnknownKey    = errors.New("the token's key is not in the key set")
	errKeyAlgorithm  = errors.New("the token's algorithm is not one that its key is for")
	errAmbiguousKey  = errors.New("the token fits too many keys; it needs a kid of its own")
	errForEncryption = errors.New("it is not for signatures")
)

// keySource is where a handler's keys come from. An error means that no token can be judged for now.
type keySource interface {
	current(*Request) (*keySet, error)
	// latest is for a token whose key the current set lacks.
	latest(*Request) (*keySet, error)
}

// keySet has the keys of a JWKS document that may verify a token. It never changes, and so is the
// keySource for a file.
type keySet struct {
	keys []publicKey
	// version is the document's digest.
	version digest
	// unusable says why each signing key that was left out was.
	unusable []string
}

type publicKey struct {
	id         string
	algorithms []string
	key        jwt.VerificationKey
}

func (s *keySet) current(*Request) (*keySet, error) { return s, nil }
func (s *keySet) latest(*Request) (*keySet, error)  { return s, nil }

func buildKeySource(e *element) keySource {
	written, given := e.need("jwks", "the URL or the file that has the issuer's public keys")
	if !given {
		return nil
	}
	place, found := written.Injected()
	switch {
	case !found:
		return nil
	case place.Empty():
		place.Invalid("jwks is empty; write the URL or the file that has the issuer's public keys")
		return nil
	case place.IsHTTP() || strings.Contains(place.Raw, "://"):
		return buildFetchedKeys(e, place)
	default:
		return readKeyFile(written)
	}
}

func readKeyFile(file config.Value) *keySet {
	content, found := file.NamedFile()
	if !found {
		return nil
	}
	set, err := parseKeySet(content)
	if err == nil {
		err = set.checkUsable()
	}
	if err != nil {
		file.Invalid("%s: %v", file.Trimmed(), err)
		return nil
	}
	for _, why := range set.unusable {
		file.Warn(sdk.Ignored, "%s: %s", file.Trimmed(), why)
	}
	return set
}

func (s *keySet) checkUsable() error {
	if len(s.keys) > 0 {
		return nil
	}
	return errors.New(strings.Join(slices.Concat([]string{"it has no key that can verify a token"}, s.unusable), "; "))
}

// parseKeySet reads a JWKS document. One key that is of no use does not spoil the others, and a set may
// have none, as when an issuer has withdrawn them all. No error quotes the document, which may be secret.
func parseKeySet(content []byte) (*keySet, error) {
	var document struct {
		Keys []json.RawMessage `json:"keys"`
		// URI is in an OpenID discovery document, which is easily taken for the key set.
		URI string `json:"jwks_uri"`
	}
	text, err := charset.Decode(content, "")
	if err == nil {
		err = json.Unmarshal(text, &document)
	}
	switch {
	case document.Keys == nil && document.URI != "":
		return nil, errors.New("it is a discovery document; give jwks the URL that it has as jwks_uri")
	case err != nil || document.Keys == nil:
		return nil, errors.New(`it is not a key set, which is JSON of the form {"keys": […]}`)
	case len(document.Keys) > maxKeys:
		return nil, fmt.Errorf("it has more than %d keys", maxKeys)
	}
	set := &keySet{version: sha256.Sum256(content)}
	for i, raw := range document.Keys {
		key, err := parseKey(raw)
		if err == nil {
			set.keys = append(set.keys, key)
		} else if !errors.Is(err, errForEncryption) {
			set.unusable = append(set.unusable, fmt.Sprintf("key %d is not used, since %v", i+1, err))
		}
	}
	return set, nil
}

func parseKey(raw json.RawMessage) (publicKey, error) {
	var written jwkset.JWKMarshal
	err := json.Unmarshal(raw, &written)
	switch {
	case err != nil:
		return publicKey{}, errors.New("it is malformed")
	case written.USE != "" && written.USE != jwkset.UseSig:
		return publicKey{}, errForEncryption
	case written.KEYOPS != nil && !slices.Contains(written.KEYOPS, jwkset.KeyOpsVerify):
		return publicKey{}, errForEncryption
	case written.KTY == jwkset.KtyOct || written.D != "":
		return publicKey{}, errors.New("it is a private or shared key, and only public keys are taken")
	}
	// Certificates are left out: the key is trusted for where the set came from.
	bare := jwkset.JWKMarshal{KTY: written.KTY, CRV: written.CRV, X: written.X, Y: written.Y, N: written.N, E: written.E}
	parsed, err := jwkset.NewJWKFromMarshal(bare, jwkset.JWKMarshalOptions{}, jwkset.JWKValidateOptions{})
	if err != nil {
		return publicKey{}, errors.New("it is malformed, or of a type that esb does not have")
	}
	algorithms, err := algorithmsFor(parsed)
	if err != nil {
		return publicKey{}, err
	}
	if written.ALG != "" {
		if !slices.Contains(algorithms, written.ALG.String()) {
			return publicKey{}, errors.New("its alg is no signature algorithm for a key of its type")
		}
		algorithms = []string{written.ALG.String()}
	}
	return publicKey{id: written.KID, algorithms: algorithms, key: parsed.Key()}, nil
}

func algorithmsFor(parsed jwkset.JWK) ([]string, error) {
	switch key := parsed.Key().(type) {
	case *rsa.PublicKey:
		bits := key.N.BitLen()
		if bits < minRSABits || bits > maxRSABits {
			return nil, fmt.Errorf("it has %d bits, and an RSA key needs %d to %d", bits, minRSABits, maxRSABits)
		}
		if key.E < 3 || key.E%2 == 0 {
			return nil, errors.New("its exponent is not one that RSA allows")
		}
		return rsaAlgorithms, nil
	case *ecdsa.PublicKey, ed25519.PublicKey:
		return []string{curveAlgorithms[parsed.Marshal().CRV]}, nil
	default:
		return nil, errForEncryption
	}
}

// find returns the keys that may have signed a token. A key that the token carries or points to is
// never used. If the token or a key has no ID, the algorithm alone decides.
func (s *keySet) find(token *jwt.Token) (jwt.VerificationKeySet, error) {
	var found jwt.VerificationKeySet
	algorithm := token.Method.Alg()
	if !slices.Contains(allowedAlgorithms, algorithm) {
		return found, errAlgorithm
	}
	_, critical := token.Header["crit"]
	if critical {
		return found, errCriticalExtension
	}
	id, _ := token.Header["kid"].(string)
	whyNone := errUnknownKey
	for _, key := range s.keys {
		if id != "" && key.id != "" && id != key.id {
			continue
		}
		if slices.Contains(key.algorithms, algorithm) {
			found.Keys = append(found.Keys, key.key)
		} else if id != "" && id == key.id {
			whyNone = errKeyAlgorithm
		}
	}
	if len(found.Keys) == 0 {
		return found, whyNone
	}
	if len(found.Keys) > maxCandidates {
		return found, errAmbiguousKey
	}
	return found, nil
}
