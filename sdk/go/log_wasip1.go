package capwasm

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"capwasm.cluster.x-k8s.io/capwasm/internal/host"
)

// hostHandler writes to the host's log, which adds the time, the plugin and the subject.
type hostHandler struct {
	attributes string
	group      string // empty, or ends in a dot
}

func (hostHandler) Enabled(context.Context, slog.Level) bool { return true }

func (h hostHandler) Handle(_ context.Context, record slog.Record) error {
	for attribute := range record.Attrs {
		h = h.with(attribute)
	}
	line := strings.TrimSuffix(record.Message, "\n") + h.attributes
	if !host.InPass() {
		_, err := fmt.Fprintln(os.Stderr, line)
		return err
	}
	level := host.LevelDebug
	for _, threshold := range []slog.Level{slog.LevelInfo, slog.LevelWarn, slog.LevelError} {
		if record.Level >= threshold {
			level++
		}
	}
	host.Current().Log(level, line)
	return nil
}

func (h hostHandler) WithAttrs(attributes []slog.Attr) slog.Handler {
	for _, attribute := range attributes {
		h = h.with(attribute)
	}
	return h
}

func (h hostHandler) WithGroup(name string) slog.Handler {
	h.group += name + "."
	return h
}

// with appends an attribute without quoting it, so that the host can recognise and redact a
// Secret's value.
func (h hostHandler) with(attribute slog.Attr) hostHandler {
	if attribute.Key != "" || attribute.Value.Kind() == slog.KindGroup {
		h.attributes += " " + h.group + attribute.Key + "=" + attribute.Value.Resolve().String()
	}
	return h
}
