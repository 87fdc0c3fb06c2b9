package message_test

import (
	"testing"

	"github.com/esb/esb/core/internal/message"
)

func TestALoopThatGathersTextDoesNotLookAtTheEarlierRoundsAgain(t *testing.T) {
	for _, c := range [][3]string{{"", ",", ""}, {"<r>", "<i>", "</i>"}, {"", "<i>", "</i>"}, {"{}", `,{"a":"`, `"}`}, {"{", `"a":{"b":"`, `"},`}} {
		gathered := message.Written(c[0])
		before, after := message.Written(c[1]), message.Written(c[2])
		round := func() {
			var err error
			gathered, err = message.Concat(gathered, before, message.Plain("x"), after)
			if err != nil {
				t.Fatal(err)
			}
		}
		early := testing.AllocsPerRun(5, round)
		for range 500 {
			round()
		}
		if late := testing.AllocsPerRun(5, round); late > early+4 {
			t.Errorf("%q: an early round allocates %v times, and a late one %v times", c, early, late)
		}
	}
}
