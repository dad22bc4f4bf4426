#compdef pannier
local -a found
found=(${(f)"$(COMP_LINE="${words[1,CURRENT-1]} $PREFIX" pannier)"})
# The candidates are quoted already.
compadd -Q -a found || _files
