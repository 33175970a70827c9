from cad.cli.main import command_line

command_line()
