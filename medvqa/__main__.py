from medvqa.cli.commands import main

raise SystemExit(main())
