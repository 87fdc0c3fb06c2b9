// Command cmd serves package echo.
package main

import (
	"github.com/esb/esb/plugins/host/testdata/echo"
	"github.com/esb/esb/sdk"
)

func main() { sdk.Serve(echo.Plugin) }
