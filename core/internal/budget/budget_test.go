package budget

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestLargeBodiesWaitForRoomAndNeverShutOutSmallOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = largePool / 4
		b, body := New(size, time.Second), make([]byte, size)
		var holds [5]Hold
		read := func(i int) error {
			_, err := b.Read(t.Context(), bytes.NewReader(body), size, &holds[i])
			return err
		}
		for i := range 4 {
			if err := read(i); err != nil {
				t.Fatal(err)
			}
		}
		if err := read(4); !errors.Is(err, ErrBusy) {
			t.Errorf("a fifth large body: %v, want ErrBusy", err)
		}
		if got, err := b.Read(t.Context(), strings.NewReader("small"), -1, &Hold{}); err != nil || string(got) != "small" {
			t.Errorf("a small body: %q, %v", got, err)
		}
		time.AfterFunc(time.Second/2, holds[0].Release)
		if err := read(4); err != nil {
			t.Errorf("after a release: %v", err)
		}
	})
}
