complete -o default -C pannier pannier
