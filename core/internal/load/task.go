package load

import (
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/listener"
)

func (l *loader) addTask(e *config.Element) {
	isNew := l.Names.Define(flow.KindTask, e.Need("name"))
	if t := listener.BuildTask(&l.Names, e); isNew && t != nil {
		l.Tasks = append(l.Tasks, t)
	}
}
