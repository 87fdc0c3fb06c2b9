package artifact

import (
	"github.com/esb/esb/core/internal/config"
	"github.com/esb/esb/core/internal/flow"
	"github.com/esb/esb/core/internal/task"
)

func (l *loader) addTask(e *config.Element) {
	isNew := l.Names.Define(flow.KindTask, e.Need("name"))
	if t := task.Build(&l.Names, e); isNew && t != nil {
		l.Tasks = append(l.Tasks, t)
	}
}
