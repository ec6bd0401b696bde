# Run in await-files. Unpacks its input into the folder $1 of the volume.
# The container is about to end, and would cut tar short in the middle of a file.
[ ! -e "$BROKER_FILES/done" ] || exit 0
cd -P "$BROKER_FILES" && top=$PWD && cd -P "./$1" || exit
case $PWD/ in
  "$top"/*) exec tar -xmof - ;;
esac
echo 'a link leads out of the folder' >&2
exit 1
