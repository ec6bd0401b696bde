# Runs a sweep, compares its results, and fetches the best run's file. `make demo` runs this.
set -e
broker submit --wait "$(dirname "$0")/sweep.yaml" >/dev/null
broker jobs --group demo --sort result.loss

best=$(broker jobs --group demo --sort result.loss --csv | sed -n '2s/,.*//p')
folder=$(mktemp -d)
broker cp "$best:model.txt" "$folder"
echo
echo "The best run is $best. Its model.txt holds: $(cat "$folder/model.txt")"
rm -r "$folder"
