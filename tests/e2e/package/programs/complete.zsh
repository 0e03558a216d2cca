# usage: zsh complete.zsh FUNCTION_DIRECTORY LINE...
# Types each line and a tab into an interactive zsh. Prints what it offers, one line for each.
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell "fpath=(${(q)1} \$fpath); autoload compinit; compinit -u -D; bindkey -e"
# Every candidate passes through compadd. -O gives those that match what has been typed.
zpty -w shell 'compadd() {
  local -a matches
  [[ ${@[1,(i)(-|--)]} == *-(O|A|D)\ * ]] || builtin compadd -O matches "$@"
  offered+=($matches)
  builtin compadd "$@"
}
report() { offered=(); zle complete-word; print -r -- "<""<$offered>>"; BUFFER=; }
zle -N report; bindkey "^I" report; unsetopt autolist automenu; print "rea""dy"'
zpty -r -m shell output '*ready*' || exit
shift
for line; do
  zpty -w -n shell $line$'\t'
  zpty -r -m shell output '*<<*>>*' || exit
  print -r -- ${${output##*<<}%%>>*}
done
zpty -d shell
