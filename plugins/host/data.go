package host

import (
	"context"
	"errors"
	"fmt"
	"io"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/esb/esb/plugins/protocol"
	"github.com/esb/esb/sdk"
)

// localData stands for a plugin's [sdk.LocalData]. Its calls go to the process that has the plugin's
// stores open, and are not made again if that dies.
type localData struct{ supervisor *supervisor }

func (d localData) Stores(ctx context.Context, config sdk.DataConfig) ([]sdk.StoreReport, error) {
	p, err := d.supervisor.need(ctx)
	if err != nil {
		return nil, err
	}
	resp, err := p.rpc.ListStores(ctx, wireDataRequest(config))
	if err != nil {
		return nil, d.fail(ctx, err)
	}
	return storeReportsOf(resp.Stores), errorOf(resp.Error)
}

func (d localData) Export(ctx context.Context, config sdk.DataConfig, to io.Writer) (sdk.DataReport, error) {
	p, err := d.supervisor.need(ctx)
	if err != nil {
		return sdk.DataReport{}, err
	}
	// This ends the plugin's export when the writer fails.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	req := wireDataRequest(config)
	req.CheckOnly = to == nil
	stream, err := p.rpc.Export(ctx, req)
	if err != nil {
		return sdk.DataReport{}, d.fail(ctx, err)
	}
	for {
		resp, err := stream.Recv()
		switch {
		case err != nil:
			return sdk.DataReport{}, d.fail(ctx, err)
		case resp.Error != nil:
			return sdk.DataReport{}, errorOf(resp.Error)
		case resp.Report != nil:
			return dataReportOf(resp.Report), nil
		case resp.Progress != nil && config.Progress != nil:
			config.Progress(resp.Progress.Done, resp.Progress.Total)
		case len(resp.Data) > 0 && to != nil:
			if _, err := to.Write(resp.Data); err != nil {
				return sdk.DataReport{}, err
			}
		}
	}
}

// Import waits for the plugin's answer even if the reader fails, so that the plugin has left the
// folder by the time the caller removes it.
func (d localData) Import(ctx context.Context, config sdk.DataConfig, from io.Reader) error {
	p, err := d.supervisor.need(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := p.rpc.Import(ctx)
	if err != nil {
		return d.fail(ctx, err)
	}
	readErr := sendImport(stream, config, from)
	resp, err := stream.CloseAndRecv()
	if readErr != nil {
		return readErr
	}
	if err != nil {
		return d.fail(ctx, err)
	}
	return errorOf(resp.Error)
}

// sendImport returns only the reader's error. The stream's answer has the cause of a failed send.
func sendImport(stream protocol.Plugin_ImportClient, config sdk.DataConfig, from io.Reader) error {
	req := &protocol.ImportRequest{Folder: wireDataRequest(config)}
	for stream.Send(req) == nil && !req.End {
		chunk := make([]byte, protocol.DataChunk)
		var filled int
		var err error
		// io.ReadFull would not tell a reader's end from one that says it was cut short.
		for filled < len(chunk) && err == nil {
			var n int
			n, err = from.Read(chunk[filled:])
			filled += n
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		req = &protocol.ImportRequest{Data: chunk[:filled], End: err != nil}
	}
	return nil
}

// fail explains the error of a gRPC call that was made with ctx.
func (d localData) fail(ctx context.Context, err error) error {
	if ended := ended(ctx); ended != nil {
		return ended
	}
	if status.Code(err) == codes.Unimplemented {
		return fmt.Errorf("plugin %s cannot work on its folder (%w); build it with a later sdk", d.supervisor.Name, errors.ErrUnsupported)
	}
	return cut(d.supervisor.Name, lost(err))
}

func wireDataRequest(config sdk.DataConfig) *protocol.DataRequest {
	req := &protocol.DataRequest{Dir: []byte(config.Dir)}
	for _, name := range config.Names {
		req.Names = append(req.Names, []byte(name))
	}
	return req
}

func storeReportsOf(wire []*protocol.StoreReport) []sdk.StoreReport {
	var all []sdk.StoreReport
	for _, s := range wire {
		report := sdk.StoreReport{Name: string(s.Name), Messages: s.Messages, Lost: s.Lost, Uncertain: s.Uncertain}
		for _, id := range s.LostIds {
			report.LostIDs = append(report.LostIDs, string(id))
		}
		all = append(all, report)
	}
	return all
}

func dataReportOf(wire *protocol.ExportResponse_Report) sdk.DataReport {
	report := sdk.DataReport{Stores: storeReportsOf(wire.Stores)}
	for _, d := range wire.Damage {
		report.Damage = append(report.Damage, sdk.Damage{File: string(d.File), Problem: string(d.Problem)})
	}
	return report
}
