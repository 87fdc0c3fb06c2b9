package handler

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"runtime"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/crypto/bcrypt"
)

// maxVerified bounds the users whose passwords are remembered.
const maxVerified = 50_000

// passwords checks passwords against bcrypt hashes. That is slow on purpose, so checks take turns, and
// a password that was right is known again without one, however many wrong ones are waiting.
type passwords struct {
	// verified has, by a user's hash, the HMAC of the password that matched it. A new password has a
	// new hash, so nothing here outlives its line of the file. Wrong passwords add nothing.
	verified *lru.Cache[string, []byte]
	// key is random, and never leaves the process.
	key   []byte
	turns *turns
	// compare is bcrypt's.
	compare func(hash, password []byte) error
}

func newPasswords() *passwords {
	verified, _ := lru.New[string, []byte](maxVerified) // fails only for a size below 1
	return &passwords{
		verified: verified,
		key:      []byte(rand.Text()),
		turns:    newTurns(max(1, runtime.GOMAXPROCS(0)/4)),
		compare:  bcrypt.CompareHashAndPassword,
	}
}

// check reports whether a password is a user's. The zero user is one who is not known. A no always
// takes the work of a hash with the given cost. An error says that the check got no turn.
func (p *passwords) check(r *Request, u user, password string, cost int) (bool, error) {
	mac := hmac.New(sha256.New, p.key)
	mac.Write([]byte(password))
	sum := mac.Sum(nil)
	if p.isVerified(u, sum) {
		return true, nil
	}
	leave, err := p.turns.await(r.Context(), addressOf(r))
	if err != nil {
		return false, err
	}
	defer leave()
	// A caller's first requests often come together, and one check does for them all.
	if p.isVerified(u, sum) {
		return true, nil
	}
	if u.hash == "" {
		p.spend(cost)
		return false, nil
	}
	err = p.compare([]byte(u.hash), []byte(password))
	if err == nil {
		p.verified.Add(u.hash, sum)
		return true, nil
	}
	// Each cost is twice the work of the one before, so these make up the difference.
	for lower := u.cost; lower < cost; lower++ {
		p.spend(lower)
	}
	return false, nil
}

func (p *passwords) isVerified(u user, sum []byte) bool {
	known, _ := p.verified.Get(u.hash)
	return hmac.Equal(known, sum)
}

// spend does the work of checking a hash with a cost.
func (p *passwords) spend(cost int) {
	_ = p.compare(fmt.Appendf(nil, "$2a$%02d$%s", cost, strings.Repeat(".", 53)), nil) // Only the time counts.
}
