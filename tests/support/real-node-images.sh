# The images of real-node.sh, which sources this file.

# add_blob LAYOUT MEDIA_TYPE < CONTENT: stores a blob and prints the fields of its descriptor.
add_blob() {
    local sum size
    cat >"$1/blob"
    sum=$(openssl dgst -sha256 -r "$1/blob" | cut -d' ' -f1)
    size=$(stat -c %s "$1/blob")
    mv "$1/blob" "$1/blobs/sha256/$sum"
    echo "\"mediaType\": \"application/vnd.oci.image.$2\", \"digest\": \"sha256:$sum\", \"size\": $size"
}

# import_image NAME ROOTFS CMD_JSON: packs a folder as a one-layer OCI archive and imports it.
import_image() {
    local layout=$2.oci layer config manifest
    mkdir -p "$layout/blobs/sha256"
    layer=$(tar -C "$2" -c . | add_blob "$layout" layer.v1.tar)
    config=$(add_blob "$layout" config.v1+json <<END
{"os": "linux", "architecture": "$(dpkg --print-architecture)",
 "config": {"Env": ["PATH=/usr/sbin:/usr/bin:/bin"], "Cmd": $3},
 "rootfs": {"type": "layers", "diff_ids": ["$(grep -o 'sha256:[0-9a-f]*' <<<"$layer")"]}}
END
    )
    manifest=$(add_blob "$layout" manifest.v1+json <<END
{"schemaVersion": 2, "config": {$config}, "layers": [{$layer}]}
END
    )
    echo '{"imageLayoutVersion": "1.0.0"}' >"$layout/oci-layout"
    cat >"$layout/index.json" <<END
{"schemaVersion": 2, "manifests": [{$manifest, "annotations": {"io.containerd.image.name": "$1"}}]}
END
    tar -C "$layout" -c oci-layout index.json blobs |
        ctr --address "$socket" --namespace k8s.io images import - >>"$logs/import.log"
}

make_rclone_image() (
    umask 022
    local root=$work/images/rclone
    mkdir -p "$root"/{bin,etc}
    cp "$(command -v busybox)" "$bin/rclone" /usr/bin/fusermount3 "$root/bin"
    chroot "$root" /bin/busybox --install -s /bin
    ldd /usr/bin/fusermount3 | grep -oP '\s\K/\S+(?= \()' |
        xargs cp --parents --dereference -t "$root"
    echo root:x:0:0::/root:/bin/sh >"$root/etc/passwd"
    import_image "$RCLONE_IMAGE" "$root" '["rclone"]'
)

# These images are made of this machine's own files.
make_images() (
    umask 022
    local pause=$work/images/pause tools=$work/images/tools applet stdlib
    install -D "$(command -v busybox)" "$pause/bin/busybox"
    import_image "$PAUSE_IMAGE" "$pause" '["/bin/busybox", "sleep", "2147483647"]'

    mkdir -p "$tools"/{usr/bin,etc/ssh,root,run/sshd}
    mkdir -m 1777 "$tools/tmp"
    ln -s usr/bin "$tools/bin"
    cp "$(command -v busybox)" "$BASH" "$PYTHON" "$tools/usr/bin"
    cp --parents -t "$tools" "${TOOLS[@]}"
    for applet in $(busybox --list); do
        [[ -e $tools/usr/bin/$applet ]] || ln -s busybox "$tools/usr/bin/$applet"
    done
    stdlib=$("$PYTHON" -IBc 'import sysconfig; print(sysconfig.get_path("stdlib"))')
    tar -C / -ch --exclude='config-*' --exclude=test --exclude=sitecustomize.py "${stdlib#/}" |
        tar -C "$tools" -x
    ldd "$BASH" "$PYTHON" "${TOOLS[@]}" "$stdlib"/lib-dynload/*.so |
        grep -oP '\s\K/\S+(?= \()' | sort -u |
        xargs cp --parents --dereference -t "$tools"
    printf '%s\n' root:x:0:0::/root:/bin/sh user:x:1000:1000::/tmp:/bin/sh \
        sshd:x:100:65534::/run/sshd:/bin/false >"$tools/etc/passwd"
    printf '%s\n' root:x:0: user:x:1000: >"$tools/etc/group"
    import_image "$TOOLS_IMAGE" "$tools" '["/bin/sh"]'
    ctr --address "$socket" --namespace k8s.io images tag "$TOOLS_IMAGE" "${TOOLS_IMAGE%:*}:alias" >/dev/null
)
