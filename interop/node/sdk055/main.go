// Command sdk055 is a node with the SDK's standard modules and no others.
package main

import (
	"os"
	"path/filepath"

	"cosmossdk.io/client/v2/autocli"
	"cosmossdk.io/log/v2"
	cmtconfig "github.com/cometbft/cometbft/config"
	"github.com/cosmos/cosmos-sdk/client"
	"github.com/cosmos/cosmos-sdk/client/config"
	"github.com/cosmos/cosmos-sdk/client/keys"
	"github.com/cosmos/cosmos-sdk/client/snapshot"
	"github.com/cosmos/cosmos-sdk/codec"
	"github.com/cosmos/cosmos-sdk/server"
	servercmd "github.com/cosmos/cosmos-sdk/server/cmd"
	"github.com/cosmos/cosmos-sdk/types/module"
	authcli "github.com/cosmos/cosmos-sdk/x/auth/client/cli"
	authtypes "github.com/cosmos/cosmos-sdk/x/auth/types"
	genutilcli "github.com/cosmos/cosmos-sdk/x/genutil/client/cli"
	"github.com/spf13/cobra"
)

var home = filepath.Join(os.Getenv("HOME"), ".sdk055")

func main() {
	var (
		cdc      codec.Codec
		txConfig client.TxConfig
		basics   module.BasicManager
		options  autocli.AppOptions
	)
	inject([]any{log.NewNopLogger(), client.Context{}}, &cdc, &txConfig, &basics, &options)
	initial := client.Context{}.WithCodec(cdc).WithInterfaceRegistry(cdc.InterfaceRegistry()).WithTxConfig(txConfig).
		WithInput(os.Stdin).WithAccountRetriever(authtypes.AccountRetriever{}).WithHomeDir(home).WithViper("")
	initial, err := config.ReadFromClientConfig(initial)
	must(err)

	root := &cobra.Command{Use: "sdk055", SilenceUsage: true, PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
		cmd.SetOut(os.Stdout)
		must(client.SetCmdClientContextHandler(initial.WithCmdContext(cmd.Context()), cmd))
		return server.InterceptConfigsPreRunHandler(cmd, "", nil, cmtconfig.DefaultConfig())
	}}
	tx := &cobra.Command{Use: "tx"}
	tx.AddCommand(authcli.GetSignCommand(), authcli.GetEncodeCommand())
	query := &cobra.Command{Use: "query"}
	query.AddCommand(authcli.QueryTxCmd(), authcli.QueryTxsByEventsCmd())
	root.AddCommand(tx, query, keys.Commands(), snapshot.Cmd(newApp))
	root.AddCommand(genutilcli.InitCmd(basics, home), genutilcli.Commands(txConfig, basics, home))
	server.AddCommands(root, home, newApp, export, func(*cobra.Command) {})
	options.ClientCtx = initial
	must(options.EnhanceRootCommand(root))

	if servercmd.Execute(root, "", home) != nil {
		os.Exit(1)
	}
}
