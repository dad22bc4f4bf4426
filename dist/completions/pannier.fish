complete -c pannier -a '(env COMP_LINE=(commandline -cp) pannier)'
