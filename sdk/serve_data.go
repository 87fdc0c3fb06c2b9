//go:build !wasip1

package sdk

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/esb/esb/plugins/protocol"
)

// errNoData is what a plugin from before these calls answers too.
var errNoData = status.Error(codes.Unimplemented, "the plugin has no Data")

func dataConfigOf(req *protocol.DataRequest) DataConfig {
	config := DataConfig{Dir: string(req.GetDir()), Logger: slog.Default()}
	for _, name := range req.GetNames() {
		config.Names = append(config.Names, string(name))
	}
	return config
}

func (s *server) ListStores(ctx context.Context, req *protocol.DataRequest) (*protocol.ListStoresResponse, error) {
	if s.plugin.Data == nil {
		return nil, errNoData
	}
	stores, err := s.plugin.Data.Stores(ctx, dataConfigOf(req))
	return &protocol.ListStoresResponse{Stores: wireStoreReports(stores), Error: wireError(err)}, nil
}

func (s *server) Export(req *protocol.DataRequest, stream protocol.Plugin_ExportServer) error {
	if s.plugin.Data == nil {
		return errNoData
	}
	out := &exportStream{stream: stream}
	config := dataConfigOf(req)
	config.Progress = out.progress
	var to io.Writer
	if !req.CheckOnly {
		to = out
	}
	report, err := s.plugin.Data.Export(stream.Context(), config, to)
	if err != nil {
		return out.send(&protocol.ExportResponse{Error: wireError(err)})
	}
	return out.send(&protocol.ExportResponse{Report: wireDataReport(report)})
}

// exportStream lets a plugin write from one goroutine and tell its progress from another.
type exportStream struct {
	mu     sync.Mutex
	stream protocol.Plugin_ExportServer
}

func (x *exportStream) send(resp *protocol.ExportResponse) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.stream.Send(resp)
}

func (x *exportStream) progress(done, total int64) {
	// A failed send ends the stream, which the export learns from its context.
	_ = x.send(&protocol.ExportResponse{Progress: &protocol.ExportResponse_Progress{Done: done, Total: total}})
}

func (x *exportStream) Write(p []byte) (int, error) {
	var written int
	for chunk := range slices.Chunk(p, protocol.DataChunk) {
		// gRPC may keep what it is sent, and a writer may not.
		if err := x.send(&protocol.ExportResponse{Data: bytes.Clone(chunk)}); err != nil {
			return written, err
		}
		written += len(chunk)
	}
	return written, nil
}

func (s *server) Import(stream protocol.Plugin_ImportServer) error {
	if s.plugin.Data == nil {
		return errNoData
	}
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	err = s.plugin.Data.Import(stream.Context(), dataConfigOf(first.Folder), &importStream{stream: stream})
	return stream.SendAndClose(&protocol.ImportResponse{Error: wireError(err)})
}

// importStream ends in io.EOF only if esb said that it had sent everything.
type importStream struct {
	stream protocol.Plugin_ImportServer
	unread []byte
	ended  bool
}

func (r *importStream) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		if r.ended {
			return 0, io.EOF
		}
		req, err := r.stream.Recv()
		if err != nil {
			return 0, fmt.Errorf("esb stopped sending: %w", io.ErrUnexpectedEOF)
		}
		r.unread = req.Data
		r.ended = req.End
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func wireStoreReports(stores []StoreReport) []*protocol.StoreReport {
	var all []*protocol.StoreReport
	for _, s := range stores {
		wire := &protocol.StoreReport{Name: []byte(s.Name), Messages: s.Messages, Lost: s.Lost, Uncertain: s.Uncertain}
		for _, id := range s.LostIDs {
			wire.LostIds = append(wire.LostIds, []byte(id))
		}
		all = append(all, wire)
	}
	return all
}

func wireDataReport(report DataReport) *protocol.ExportResponse_Report {
	wire := &protocol.ExportResponse_Report{Stores: wireStoreReports(report.Stores)}
	for _, d := range report.Damage {
		wire.Damage = append(wire.Damage, &protocol.ExportResponse_Damage{File: []byte(d.File), Problem: []byte(d.Problem)})
	}
	return wire
}
