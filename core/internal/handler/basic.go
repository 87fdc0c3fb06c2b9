package handler

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"regexp"
	"strings"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/pool"
	"github.com/esb/esb/internal/userfile"
)

const (
	wso2Basic = "org.wso2.micro.integrator.security.handler.RESTBasicAuthHandler"
	usersForm = "NAME:HASH"
	// maxCost keeps the check of one password to about a second.
	maxCost = 14
)

var bcryptHash = regexp.MustCompile(`^\$2[aby]\$\d\d\$[./A-Za-z0-9]{53}$`)

// basic lets in the users of an htpasswd file.
type basic struct {
	users map[string]user
	// highestCost is that of the slowest hash in the file, and what every wrong guess costs.
	highestCost int
	passwords   *passwords
	// asWSO2 answers wrong credentials with 403, and no refusal with a body.
	asWSO2 bool
}

type user struct {
	hash string
	cost int
}

func newBasic(e *element) *basic {
	// All handlers share one, so the bound on the CPU is the server's.
	shared, _ := pool.Get(e.pool, config.Fingerprint{}, func() (*passwords, error) { return newPasswords(), nil })
	return &basic{users: map[string]user{}, passwords: shared}
}

func buildBasic(e *element) Handler {
	h := newBasic(e)
	users, given := e.need("users", "an htpasswd file with bcrypt hashes")
	if given {
		readEntries(users, usersForm, h.add)
	}
	return h
}

// buildWSO2Basic has --users in place of WSO2's user store.
func buildWSO2Basic(e *element) Handler {
	h := newBasic(e)
	h.asWSO2 = true
	path := e.UsersFile()
	if path == "" {
		e.Unset("--users", "this handler takes its users from an htpasswd file; name one with --users")
		return h
	}
	content, err := config.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		e.Unset(path, "there is no file %s, which --users names", path)
	case err != nil:
		e.Invalid("%s, which --users names, cannot be read: %v", path, userfile.WithoutPath(err))
	default:
		addEntries(config.Value{Pos: e.Pos, Raw: path}, content, usersForm, h.add)
	}
	return h
}

func (h *basic) add(line string) error {
	name, hash, _ := strings.Cut(line, ":")
	name = strings.TrimSpace(name)
	// Apache and nginx take what follows another colon for a comment.
	hash, _, _ = strings.Cut(hash, ":")
	hash = strings.TrimSpace(hash)
	cost, err := bcrypt.Cost([]byte(hash))
	if name == "" || err != nil || !bcryptHash.MatchString(hash) {
		return errors.New("it is not a name and a bcrypt hash; write it with `htpasswd -B`")
	}
	if cost > maxCost {
		return fmt.Errorf("the hash has the cost %d, which is too slow to check for strangers; use `htpasswd -B -C %d` or less", cost, maxCost)
	}
	_, repeated := h.users[name]
	if repeated {
		return errors.New("an earlier line has the same user; remove one")
	}
	h.users[name] = user{hash: hash, cost: cost}
	h.highestCost = max(h.highestCost, cost)
	return checkName(name)
}

func (h *basic) credentialHeader() string { return "Authorization" }

func (h *basic) Check(r *Request) *Refusal {
	sent := r.Header["Authorization"]
	if len(sent) == 0 {
		return h.challenge("there is no Authorization header")
	}
	name, password, isBasic := r.BasicAuth()
	if !isBasic || len(sent) > 1 {
		return h.refuse("the Authorization header is repeated, or is not Basic")
	}
	u, known := h.users[name]
	right, err := h.passwords.check(r, u, password, h.highestCost)
	switch {
	case err != nil:
		return &Refusal{Status: http.StatusTooManyRequests, RetryAfter: time.Second, NoBody: h.asWSO2, Reason: err.Error()}
	case !known:
		// The name stays out of the log, since it may be a password in the wrong field.
		return h.refuse("the user is not known")
	case !right:
		return h.refuse("the password is not that of " + name)
	}
	delete(r.Header, "Authorization")
	r.Caller = name
	return nil
}

func (h *basic) challenge(reason string) *Refusal {
	return &Refusal{Status: http.StatusUnauthorized, Challenge: `Basic realm="esb", charset="UTF-8"`, NoBody: h.asWSO2, Reason: reason}
}

func (h *basic) refuse(reason string) *Refusal {
	if h.asWSO2 {
		return &Refusal{Status: http.StatusForbidden, NoBody: true, Reason: reason}
	}
	return h.challenge(reason)
}
