package host

import (
	"bytes"
	"testing"

	"github.com/esb/esb/sdk"
)

func FuzzARecordThatSharesItsBodyIsTheSameRecord(f *testing.F) {
	for _, r := range []sdk.Record{{ID: "a"}, {ID: "a", Body: []byte("body")}, {Body: []byte("body"), Unknown: []byte{15 << 3, 1}}} {
		wire, _ := r.MarshalBinary()
		f.Add(wire)
		f.Add(wire[:len(wire)-1])
		f.Add(append([]byte{2}, wire[1:]...))
	}
	f.Fuzz(func(t *testing.T, wire []byte) {
		copied, wantErr := recordOf(wire)
		shared, err := recordSharing(wire)
		want, _ := copied.MarshalBinary()
		got, _ := shared.MarshalBinary()
		if !bytes.Equal(got, want) || (err == nil) != (wantErr == nil) {
			t.Errorf("got %+v, %v; want %+v, %v", shared, err, copied, wantErr)
		}
	})
}
