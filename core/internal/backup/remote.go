package backup

import (
	"context"
	"encoding/gob"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/esb/esb/core/internal/datadir"
)

// askServer has the server that holds the directory write an archive, or with a nil writer only check.
func (j Job) askServer(ctx context.Context, to io.Writer) (Report, error) {
	text, err := datadir.ReadContact(j.Dir)
	if err != nil {
		return Report{}, err
	}
	var c contact
	if json.Unmarshal(text, &c) != nil || c.Proof == "" {
		return Report{}, j.unreachable("it has left no address")
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", c.Socket)
	if err != nil {
		return Report{}, j.unreachable(err.Error())
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	return j.ask(conn, c, to)
}

func (j Job) unreachable(cause string) error {
	return fmt.Errorf("the esb that is using %s cannot be reached (%s). If it is starting or stopping, try again. "+
		"If it runs in a container, run this command there. If it is an earlier release, stop it first", j.Dir, cause)
}

func (j Job) ask(conn net.Conn, c contact, to io.Writer) (Report, error) {
	if err := introduce(conn, c, to != nil); err != nil {
		return Report{}, j.unreachable(err.Error())
	}
	for replies := gob.NewDecoder(conn); ; {
		var next reply
		err := replies.Decode(&next)
		switch {
		case err != nil:
			return Report{}, fmt.Errorf("the server stopped answering (%w); see its log", err)
		case next.Error != "":
			return Report{}, fmt.Errorf("the server did not finish: %s", next.Error)
		case next.Report != nil:
			return next.Report.withLists(), nil
		case len(next.Data) > 0 && to != nil:
			if _, err := to.Write(next.Data); err != nil {
				return Report{}, err
			}
		case j.Progress != nil:
			j.Progress(next.Done, next.Total)
		}
	}
}

func introduce(conn net.Conn, c contact, forBackup bool) error {
	ask := byte(askCheck)
	if forBackup {
		ask = askBackup
	}
	_ = conn.SetDeadline(time.Now().Add(greetingTimeout))
	if _, err := conn.Write(append([]byte(c.Key), ask)); err != nil {
		return err
	}
	proof := make([]byte, len(c.Proof))
	if _, err := io.ReadFull(conn, proof); err != nil {
		return err
	}
	if string(proof) != c.Proof {
		return fmt.Errorf("another program answers at %s", c.Socket)
	}
	return conn.SetDeadline(time.Time{})
}
